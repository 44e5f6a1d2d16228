import type { HostDenial } from '../../intercept/emission.js';
import { contentFree } from '../../intercept/host-error.js';
import type { Registration } from '../../intercept/registration.js';
import { swallowRejection } from '../../support/errors.js';

/** The points at which a model's text is judged, in their order. */
export const TEXT_POINTS = ['post_model_call', 'output'] as const;
export type TextPoint = (typeof TEXT_POINTS)[number];

/** The stream cannot go on. The gate records this as the host's own deny. */
export class StreamFault extends Error {
  constructor(readonly denial: HostDenial) {
    super(denial.message);
  }
}

export const changesReleasedText = (): StreamFault =>
  new StreamFault({ code: 'streaming_unsupported', message: 'the verdict would change text that has been released' });

/** How often the judges are asked again, to find a split that all of them accept. */
const MOST_ROUNDS = 4;

function failure({ name }: Registration, message: string, error: unknown = new TypeError(message)): StreamFault {
  return new StreamFault({ code: 'interceptor_failed', message, failure: { error, interceptor: name } });
}

/** A count below zero, as `text.length - 20` gives at first, is zero. Throws `StreamFault`. */
function ask(judge: Registration, question: 'cleanPrefix' | 'settledPrefix', text: string): number {
  let count: unknown;
  try {
    count = judge.interceptor[question]?.(text);
  } catch (error) {
    throw failure(judge, `${question} failed: ${contentFree(error)}`, error);
  }
  if (typeof count === 'number' && count <= text.length) return Math.max(0, Math.floor(count));
  swallowRejection(count);
  throw failure(judge, `${question} must give a number that is at most the length of the text`);
}

/** The interceptors that judge one kind of streamed content. Each has `cleanPrefix`. The methods throw `StreamFault`. */
export class Judges {
  readonly all: readonly Registration[];
  /** Those with `settledPrefix`, which need only the text since the last split. */
  readonly splitting: readonly Registration[];
  /** The others, which get the text from its start. */
  readonly whole: readonly Registration[];

  constructor(
    registrations: readonly Registration[],
    readonly points: readonly TextPoint[],
  ) {
    this.all = registrations.filter((registration) => points.some((point) => registration.points.has(point)));
    this.splitting = this.all.filter(({ interceptor }) => interceptor.settledPrefix);
    this.whole = this.all.filter(({ interceptor }) => !interceptor.settledPrefix);
  }

  /** The last split that every splitting judge accepts. */
  commonSplit(text: string): number {
    let splits = this.splitting.map((judge) => ask(judge, 'settledPrefix', text));
    for (let round = 0; round < MOST_ROUNDS; round++) {
      const earliest = Math.min(text.length, ...splits);
      if (splits.every((split) => split === earliest)) return earliest;
      const head = text.slice(0, earliest);
      splits = this.splitting.map((judge, at) =>
        splits[at] === earliest ? earliest : ask(judge, 'settledPrefix', head),
      );
    }
    return 0;
  }

  /** Whether every splitting judge leaves the text alone up to `end`. */
  isCleanUpTo(text: string, end: number): boolean {
    return this.splitting.every((judge) => ask(judge, 'cleanPrefix', text) >= end);
  }

  /** Whether every splitting judge leaves this text alone if it ends here. */
  isCleanByItself(text: string): boolean {
    return this.isCleanUpTo(`${text}\n`, text.length);
  }

  /** How much of `rest` the other judges call clean, after the text that has been released. */
  cleanAfter(released: string, rest: string): number {
    if (this.whole.length === 0) return rest.length;
    const text = released + rest;
    const counts = this.whole.map((judge) => {
      const count = ask(judge, 'cleanPrefix', text) - released.length;
      if (count < 0) throw failure(judge, 'cleanPrefix went back on text that has been released');
      return count;
    });
    return Math.min(...counts);
  }

  /** Whether the judges that get the whole text would call the start of this one clean, were it all there is. */
  beginsClean(text: string): boolean {
    return this.whole.every((judge) => ask(judge, 'cleanPrefix', text) > 0);
  }

  /** Whether a judge of this point may not leave the text alone. */
  object(point: TextPoint, text: string): boolean {
    return this.all.some((judge) => judge.points.has(point) && ask(judge, 'cleanPrefix', text) < text.length);
  }
}
