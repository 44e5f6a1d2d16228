// avsc publishes no types for its cursor. Only avro-writer.ts imports it.
declare module 'avsc/lib/utils.js' {
  class Tap {
    constructor(buf: Buffer, pos: number);
    buf: Buffer;
    pos: number;
    writeLong(value: number): void;
    writeString(text: string): void;
    writeBinary(bytes: string, length: number): void;
  }
  const utils: { Tap: typeof Tap };
  export default utils;
}
