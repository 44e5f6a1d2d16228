/** What is stored is not what was signed. The message names the file, and quotes none of it. */
export class Damage extends Error {
  override readonly name = 'Damage';
}

/** The damage is that a file is not there. */
export class Missing extends Damage {
  constructor(readonly file: string) {
    super(`${file} is missing`);
  }
}
