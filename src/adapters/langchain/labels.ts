/** A thread keeps the labels of its runs on its messages, so that they hold in later turns and after an interrupt. */
import type { BaseMessage } from '@langchain/core/messages';
import type { GuardedRun } from '../guarded-run.js';
import { rewrite } from './rewrite.js';

export function storeLabels({ labels }: GuardedRun, message: BaseMessage): void {
  if (labels.size === 0) return;
  rewrite(message, { response_metadata: { ...message.response_metadata, source_labels: [...labels] } });
}

export function recallLabels({ labels }: GuardedRun, messages: readonly BaseMessage[] = []): void {
  for (const { response_metadata } of messages) {
    const stored: unknown = response_metadata && Reflect.get(response_metadata, 'source_labels');
    if (Array.isArray(stored)) for (const label of stored) labels.add(String(label));
  }
}
