import { writeNewKey } from '../archive/format/keys.js';
import { EXIT, print, say } from './output.js';

export async function keygen(path: string, { origin }: { origin?: string }): Promise<number> {
  const { publicKey } = await writeNewKey(path, origin);
  await print(`${publicKey.text}\n`);
  say(`keep ${path} secret, and give ${path}.pub to whoever verifies`);
  return EXIT.done;
}
