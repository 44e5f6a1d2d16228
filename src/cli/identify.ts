import { buffer } from 'node:stream/consumers';
import type { AgentContext } from '../intercept/context.js';
import { contextIdentity, hmacSha256 } from '../intercept/identity.js';
import { IdentityKey } from '../record/identity-key.js';
import { messageOf } from '../support/errors.js';
import { readKeyFile } from '../support/key-config.js';
import { Input } from './input.js';
import { EXIT, print, say } from './output.js';

/** Prints one line for each context in the file. */
export async function identify(
  path: string,
  { keyFile, identityKey }: { keyFile?: string; identityKey?: string },
): Promise<number> {
  const input = new Input(path);
  // The key's id is part of the provider's name, and not of an identity.
  const identityOf = keyFile
    ? hmacSha256({ keyId: 'any', key: await buffer(new Input(keyFile).bytes()) }).fn
    : contextIdentity;
  const key = identityKey === undefined ? undefined : new IdentityKey(readKeyFile(identityKey));
  let [identified, failed] = [0, 0];
  for await (const objects of input.objects()) {
    for (const parsed of objects) {
      try {
        if (parsed.problem !== undefined) throw new Error(parsed.problem.replace('the record', 'it'));
        const identity = identityOf(parsed.value as AgentContext);
        await print(`${key?.keyed(identity) ?? identity}\n`);
        identified++;
      } catch (error) {
        failed++;
        say(`${input.name}:${parsed.line}: no valid context: ${messageOf(error)}`);
      }
    }
  }
  if (identified + failed === 0) say(`${input.name} holds no context`);
  return failed > 0 || identified === 0 ? EXIT.failed : EXIT.done;
}
