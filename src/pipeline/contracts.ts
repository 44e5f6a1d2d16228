import { z } from 'zod';
import type { Notice } from '../record/notice.js';
import type { RawSpan, SpanData } from '../record/span.js';
import type { Entry, Facts } from '../record/types.js';
import { parseConfig } from '../support/config.js';
import type { LogCode } from '../support/log-codes.js';

/** Everything in a batch has passed projection and truncation. */
export interface Batch {
  readonly entries: readonly Entry[];
  readonly spans: readonly SpanData[];
  /** Only in a batch of their own. */
  readonly notices?: readonly Notice[];
  /**
   * For an exporter, the same entries in Avro's single-object encoding, each after its length in four little-endian
   * bytes. It is made from `entries` as they are at that moment, and a copy of the batch lacks it.
   */
  readonly avro?: Buffer;
}

/**
 * Runs before the spool, on the emitting call's stack, so it is synchronous and quick. It keeps each entry's `id`.
 * What it gives back is checked as a sender's input is. If it throws, it is called again with each entry alone, and
 * those on which it still throws are set aside. Notices that it does not give back go on without their session and trace.
 */
export type Processor = (batch: Batch) => Batch;

const trusted = new WeakSet<Processor>();

/** For the built-in processors, which never change what they get and give back only sound items. It saves two copies. */
export function trust(processor: Processor): Processor {
  trusted.add(processor);
  return processor;
}

export const isTrusted = (processor: Processor): boolean => trusted.has(processor);

/** For some partitions of a source such as Kafka, each under a name that the receiver gives it, an offset. */
export type Offsets = ReadonlyMap<string, number>;

export interface ExportContext {
  /** Aborts when the pipeline stops waiting for this call. The exporter then sends nothing more for it. */
  readonly signal: AbortSignal;
  /**
   * The batch's place: its items are numbered from `index` up, in the spool with this id. An item keeps its
   * number when it is delivered again, so a destination that stores the place with the data can store it once.
   * The place covers `count` items. A batch of another size, as from a wrapper that filters, has no numbers.
   */
  readonly position: { readonly spool: string; readonly index: number; readonly count?: number };
  /** For an exporter with `storedOffsets`: with this batch, it has got all that came before these offsets. */
  readonly offsets?: Offsets | undefined;
}

/** One item that the destination will never take, however often it is sent. */
export interface Refusal {
  /** Its place in the batch. */
  readonly index: number;
  readonly reason: string;
  /** The entry's id. With it, the pipeline finds the entry even if a wrapper has given the exporter another batch. */
  readonly id?: string;
}

export interface ExporterHost {
  /** The pipeline's directory, if it has one. */
  readonly directory: string | undefined;
  /** For what happens outside `export`. Repeats are limited in rate. */
  log(level: 'info' | 'warn' | 'error', message: string): void;
}

export interface Exporter {
  /** Names the exporter's cursor. A later process delivers what this one left to its exporter of the same id. */
  readonly id: string;
  /** Spans are spooled only for an exporter that says so. */
  readonly takesSpans?: boolean;
  /** The same for notices of loss, and heartbeats. */
  readonly takesNotices?: boolean;
  /** About how many spooled bytes it takes in one batch, when that many wait. By default 512 KiB. */
  readonly batchBytes?: number;
  /**
   * How long an item may wait for a batch of `batchBytes` to fill. Without it, items leave within about 20 ms.
   * Nothing waits during a flush, at the spool's cap, or while a sender waits for the destination.
   */
  readonly batchAgeMs?: number;
  /** The pipeline waits for it as it opens. It fails on what only an operator can mend, which stops the start. */
  open?(host: ExporterHost): Promise<void> | void;
  /**
   * Resolves once the destination has acknowledged every item but the refusals, in order. Rejects on anything
   * that a retry or an operator can mend, with a message that names the fix; the same items then come again.
   * If the error has a number `retryAfterMs`, they come no sooner than that, up to five minutes, unless a flush asks.
   *
   * A batch holds one of entries, spans and notices, and belongs to the exporter. One call of each kind runs at a
   * time. The exporter neither queues nor retries, and between calls it does not keep the process alive for long.
   */
  // biome-ignore lint/suspicious/noConfusingVoidType: an exporter that refuses nothing returns nothing
  export(batch: Batch, context: ExportContext): Promise<readonly Refusal[] | void>;
  /**
   * For a destination that stores `ExportContext.offsets` with its entries: the highest that it has under each
   * name. A receiver reads again from there, or from the start, so a destination that is new or restored gets what it lacks.
   */
  storedOffsets?(): Promise<Offsets>;
  /** Releases connections. Safe twice. */
  close?(): Promise<void> | void;
}

/** Makes one type of component from its section of the config file. `create` starts no I/O. */
export interface Factory<Component, Schema extends z.ZodType = z.ZodType> {
  readonly type: string;
  readonly schema: Schema;
  create(config: z.output<Schema>, id: string): Component;
  /** Names what it reads or writes, so that a pipeline that would feed itself is refused. */
  places?(config: z.output<Schema>): string[];
  /** For a receiver whose places cannot be listed, such as the files of a pattern. */
  reads?(config: z.output<Schema>, place: string): boolean;
  /** For a receiver: each HOST:PORT that it listens on, so that two on one port are refused. */
  listensOn?(config: z.output<Schema>): string[];
  /** For an exporter: names what only one writer may have, such as `the archive /var/audit`. */
  writesAlone?(config: z.output<Schema>): string[];
}

export const exporterId = z.string().min(1).max(200);

/** Makes an exporter from options given in code: its config, and an `id` that defaults to its type. */
export function createExporter<Schema extends z.ZodType>(
  factory: Factory<Exporter, Schema>,
  options: z.input<Schema> & { id?: string },
): Exporter {
  const { id = factory.type, ...config } = { ...options };
  const name = `${factory.type}Exporter`;
  return factory.create(parseConfig(factory.schema, config, name), parseConfig(exporterId, id, `${name}.id`));
}

/** An OTLP request, decompressed. */
export interface EncodedArrival {
  signal: 'traces' | 'logs';
  format: 'protobuf' | 'json';
  body: Buffer;
}

/** What a receiver has read, unchecked. Refusals count through the three lists, in this order. */
export interface Arrival {
  /** Records, entries, or another pipeline's notices, as parsed JSON. */
  records?: readonly unknown[];
  /** May be decoded as they are read, which keeps little in memory at a time. What that throws, `accept` rejects with. */
  spans?: Iterable<RawSpan>;
  /** Read only for the records among their events. */
  carriers?: Iterable<RawSpan>;
  /** The request that `spans` or `carriers` would decode. With it, another thread can do that in their place. */
  encoded?: EncodedArrival;
  /** Hears how many of the carriers had no event. */
  noteEmptyCarriers?(count: number): void;
  /** What the receiver knows of the sender. These overrule the facts that it claims; `undefined` removes one. */
  boundFacts?: Facts;
  /** For a source that can be read again: the offsets that come after these items. */
  offsets?: Offsets;
  /** Names an item in the log, such as `line 7`. */
  placeOf?(index: number): string;
}

/** A receiver's way into its pipelines. Everything that it takes passes projection first. */
export interface Intake {
  /**
   * Resolves when the good items are safe, and only then may the receiver acknowledge them. It gives those that
   * no retry would help, which it has counted and logged. Rejects when the sender should try again later, as on a full spool.
   */
  accept(arrival: Arrival): Promise<readonly Refusal[]>;
  /**
   * For each of these names, the lowest offset up to which a destination that keeps count has all. It is empty if none
   * does. Rejects while one of them cannot say.
   */
  storedOffsets(names: readonly string[]): Promise<Offsets>;
  /** Counts and logs something that could not be read at all. The reason must quote none of it. */
  refuse(place: string, reason: string): void;
  /** Counts and logs records that its source had, and no longer has. */
  lose(count: number, cause: string): void;
  /** Counts what a sender brought that is no audit data. That is no loss, and fires no alert. */
  discard(kind: 'logs' | 'metrics', count: number): void;
  /** Whether the value of a span's, an event's or a resource's attribute is used. If not, it need not be decoded. */
  readsAttribute(key: string): boolean;
  /** Logs a fault that the receiver outlasts, at a limited rate. The code is `receiver_message` unless one is given. */
  warn(message: string, code?: LogCode): void;
  /** Says that its source holds records which it cannot read for now. For the next ten seconds, none counts as late. */
  stall(): void;
  /** A folder for the receiver's own state, if the service has a directory. It may not exist yet. */
  readonly directory: string | undefined;
}

export interface Receiver {
  /** Resolves when it is ready. It rejects on a wrong setting, but not because a peer is down. */
  start(intake: Intake): Promise<void>;
  /** Reads its credentials again, on SIGHUP. If it cannot, it keeps the old ones and says so through `Intake.warn`. */
  reload?(): void;
  /** Takes nothing new, and resolves when what it has taken is acknowledged or given back. */
  stop(): Promise<void>;
}
