import { BATCH_HEADER_BYTES, maxBytesOf } from '../../src/kafka/record-batch.js';
import type { Message } from './message.js';

/** One partition's messages of one write, and how far they have got. */
export class PartitionQueue {
  readonly messages: Message[] = [];
  /** The messages before this place are stored, or are in `tooLarge`. */
  settled = 0;
  /** This many after those were sent and not acknowledged. The broker may have them, so they go again as one batch. */
  inDoubt = 0;
  /** The places of the messages that the topic will never take. */
  tooLarge: number[] = [];

  constructor(readonly partition: number) {}

  get isDone(): boolean {
    return this.settled === this.messages.length;
  }

  /** The batch in doubt, or else the most messages that fit, and at least one. */
  nextBatch(limitBytes: number): { records: Message[]; bytes: number } {
    const last = this.inDoubt > 0 ? this.settled + this.inDoubt : this.messages.length;
    let bytes = BATCH_HEADER_BYTES;
    let end = this.settled;
    for (; end < last; end++) {
      const more = maxBytesOf(this.messages[end] as Message);
      if (this.inDoubt === 0 && end > this.settled && bytes + more > limitBytes) break;
      bytes += more;
    }
    return { records: this.messages.slice(this.settled, end), bytes };
  }

  /** Goes on from where a failed write of the same messages got. Gives false, and changes nothing, if they differ. */
  resume(failed: PartitionQueue): boolean {
    const sent = failed.messages.slice(0, failed.settled + failed.inDoubt);
    const isSame = sent.every(({ key, value }, at) => {
      const own = this.messages[at];
      return own?.key.equals(key) && own.value.equals(value);
    });
    if (!isSame) return false;
    this.settled = failed.settled;
    this.inDoubt = failed.inDoubt;
    this.tooLarge = failed.tooLarge;
    return true;
  }
}
