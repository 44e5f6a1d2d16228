import { join } from 'node:path';
import type { EncodedBatch } from '../formats/encoded-batch.js';
import { unlessAborted } from '../support/deadline.js';
import { ignore, messageOf } from '../support/errors.js';
import type { Log } from '../support/log.js';
import type { KeySource } from './admit/identities.js';
import type { Exporter } from './contracts.js';
import { Delivery } from './delivery/delivery.js';
import { CODECS, type ItemKind } from './delivery/item-codec.js';
import type { SetAside } from './set-aside.js';
import { DiskSpool } from './spool/disk-spool.js';
import { MemorySpool } from './spool/memory-spool.js';
import { type Spool, SpoolUnavailable, type WaitUntilSafe } from './spool/spool.js';

/** The way out for one kind of item: its spool, and a delivery for each exporter that takes that kind. */
export interface Route {
  readonly kind: ItemKind;
  readonly spool: Spool;
  readonly maxBytes: number;
  readonly deliveries: readonly Delivery[];
}

interface RouteOptions {
  kind: ItemKind;
  exporters: readonly Exporter[];
  /** The pipeline's directory. Without one, the spool is in memory. */
  directory: string | undefined;
  maxBytes: number;
  setAside: SetAside | undefined;
  log: Log;
  /** As in the pipeline's `Surroundings`. */
  firstFormatKey: KeySource | undefined;
  /** Is called after each search for orphans. */
  onSearched?(): void;
}

/** Throws if the spool's folder cannot be made. */
export function openRoute(options: RouteOptions): Route {
  const { kind, exporters, directory, maxBytes, setAside, log, firstFormatKey, onSearched } = options;
  const codec = CODECS[kind];
  const ids = exporters.map(({ id }) => id);
  const wakeForOrphans = (): void => {
    for (const delivery of deliveries) if (delivery.backlog > 0) delivery.wake();
    onSearched?.();
  };
  const spool: Spool = directory
    ? new DiskSpool({
        parent: join(directory, 'spool', kind),
        exporters: ids,
        schema: codec.schema,
        maxBytes,
        log,
        onSearched: wakeForOrphans,
      })
    : new MemorySpool(ids, maxBytes);
  const deliveries: Delivery[] = exporters.map(
    (exporter) => new Delivery(exporter, spool, codec, setAside, log, firstFormatKey),
  );
  return { kind, spool, maxBytes, deliveries };
}

/** Throws `SpoolUnavailable` if the spool is at its cap because an exporter is behind. */
export function checkCap({ kind, spool, maxBytes, deliveries }: Route): void {
  if (spool.bytes < maxBytes) return;
  const worst = deliveries.reduce((a, b) => (b.backlog > a.backlog ? b : a));
  if (worst.backlog === 0) return;
  // A batch that waits to fill would wait in vain.
  for (const delivery of deliveries) delivery.hurry();
  const { exporter, backlog, lastError } = worst;
  const cause = `exporter "${exporter.id}" is ${backlog} ${kind} behind${lastError ? `: ${lastError}` : ''}`;
  throw new SpoolUnavailable(`the spool is at its cap of ${maxBytes} bytes, because ${cause}`);
}

/** Appends, whatever the cap, and tells the deliveries. Takes all of the batch or, throwing `SpoolUnavailable`, none. */
export function appendTo({ spool, deliveries }: Route, batch: EncodedBatch): WaitUntilSafe {
  try {
    const waitUntilSafe = spool.append(batch);
    for (const delivery of deliveries) delivery.wake();
    return waitUntilSafe;
  } catch (error) {
    // Only delivery makes room on a full disk.
    for (const delivery of deliveries) delivery.hurry();
    throw new SpoolUnavailable(`the spool cannot be written: ${messageOf(error)}`, { cause: error });
  }
}

/** Resolves when what the spool has now, with its orphans, is delivered, or when the signal aborts. */
export async function drain({ spool, deliveries }: Route, signal: AbortSignal): Promise<void> {
  await unlessAborted(spool.ready(), signal).catch(ignore);
  await Promise.all(deliveries.map((delivery) => delivery.drain(signal)));
}
