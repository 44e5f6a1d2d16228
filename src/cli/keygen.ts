import { writeNewKey } from '../archive/keys.js';
import { EXIT, print, say } from './output.js';

export async function keygen(path: string): Promise<number> {
  const { publicKey } = await writeNewKey(path);
  await print(`${publicKey.text}\n`);
  say(`keep ${path} secret, and give ${path}.pub to whoever verifies`);
  return EXIT.done;
}
