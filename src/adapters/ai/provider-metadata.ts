/** The rules of provider-state.ts, for the `providerMetadata` of a response and the `providerOptions` of a prompt. */
import { isDeepStrictEqual } from 'node:util';
import { Removal, staleReferences } from '../provider-state.js';

/** Members by provider. */
type Metadata = Record<string, Record<string, unknown>>;

interface AnyPart {
  type: string;
  toolCallId?: string;
  providerExecuted?: boolean;
  providerMetadata?: Metadata;
  providerOptions?: Metadata;
}

const metadataOf = (part: AnyPart): Metadata => part.providerMetadata ?? part.providerOptions ?? {};
const contentOf = ({ providerMetadata: _, providerOptions: __, ...content }: AnyPart): object => content;

function referenceOf(part: AnyPart): string | undefined {
  return Object.values(metadataOf(part)).find((members) => members?.itemId)?.itemId as string | undefined;
}

export const removalOf = (before: AnyPart[], after: AnyPart[]): Removal =>
  new Removal(before.map(contentOf), after.map(contentOf));

/** `undefined` if nothing is left. */
export function filterMetadata<Given extends Metadata>(
  metadata: Given | undefined,
  removal: Removal,
  stale?: readonly string[],
): Given | undefined {
  const kept = Object.entries(metadata ?? {})
    .map(([provider, members]) => [provider, removal.filter(members, stale)] as const)
    .filter(([, members]) => Object.keys(members).length > 0);
  return kept.length > 0 ? (Object.fromEntries(kept) as Given) : undefined;
}

/** Of the parts of several messages, those that `parts` were made from. `index` is where they stand now. */
export function originalOf<Part extends AnyPart>(parts: Part[], originals: Part[][], index: number): Part[] {
  const states = parts.flatMap((part) => part.providerOptions ?? []);
  const sharesState = (candidate: Part[]): boolean =>
    candidate.some(({ providerOptions }) => states.some((state) => isDeepStrictEqual(state, providerOptions)));
  const samePlace = originals[index] ?? [];
  return states.length === 0 || sharesState(samePlace) ? samePlace : (originals.find(sharesState) ?? samePlace);
}

/** The parts of one message after a transform, without the state that stands for what they were before. */
export function withoutStaleState<Part extends AnyPart>(before: Part[], after: Part[]): Part[] {
  const isAmong = (part: Part, parts: Part[]): boolean =>
    parts.includes(part) || parts.some((other) => isDeepStrictEqual(contentOf(part), contentOf(other)));
  const changed = before.filter((part) => !isAmong(part, after));
  const items = before.filter(({ type }) => type !== 'source');
  const stale = staleReferences(
    items.map((part) => ({
      reference: referenceOf(part),
      isReasoning: part.type === 'reasoning',
      isChanged: changed.includes(part),
    })),
  );
  const changedReferences = new Set(changed.flatMap((part) => referenceOf(part) ?? []));
  // A provider that stores items sends a call of its own tool by the call's id, whatever its part now says.
  const hostedCalls = before.some(referenceOf) ? before.filter(({ providerExecuted }) => providerExecuted) : [];
  const lostCalls = hostedCalls.filter(({ toolCallId }) => changed.some((part) => part.toolCallId === toolCallId));
  const removal = removalOf(before, after);

  return after
    .filter((part) => !lostCalls.some(({ toolCallId }) => toolCallId === part.toolCallId))
    .map((part) => {
      const field = part.providerOptions ? 'providerOptions' : 'providerMetadata';
      if (!part[field]) return part;
      const reference = referenceOf(part);
      // A signature or an encrypted copy stands for the reasoning as it was.
      const isChanged = !isAmong(part, before) || changedReferences.has(reference ?? '');
      if (part.type === 'reasoning' && isChanged) return { ...part, [field]: undefined };
      return { ...part, [field]: filterMetadata(part[field], removal, stale.has(reference) ? ['itemId'] : []) };
    });
}
