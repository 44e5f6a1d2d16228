import { existsSync, statSync } from 'node:fs';
import { join } from 'node:path';
import { MalformedRecord } from '../../processors/projection/record.js';
import type { Found } from '../archive/reader/search.js';
import { storedEntry } from '../pipeline/admit/stored-entry.js';
import { Counts } from '../query/counts.js';
import { Duplicates } from '../query/duplicates.js';
import { type Criteria, filterFor } from '../query/filter.js';
import { COUNT_PRINTERS, PRINTERS } from '../query/printers.js';
import type { Source } from '../query/source.js';
import { isNotice } from '../record/notice.js';
import type { Entry } from '../record/types.js';
import { ConfigError } from '../support/config.js';
import { messageOf } from '../support/errors.js';
import { fractionRead, inputsWithRotated } from './input.js';
import { EXIT, print, say } from './output.js';
import { showProgress } from './progress.js';

const NAMED_SKIPS = 20;
const PRINTED_AT_ONCE = 65_536;

interface QueryOptions extends Criteria {
  format: keyof typeof PRINTERS;
  countBy?: string[];
  duplicates?: boolean;
  config?: string;
  registry?: string;
}

/** Reads a file with those that were rotated out of it, and passes over notices. */
async function fileSource(path: string): Promise<Source> {
  const inputs = await inputsWithRotated([path]);
  return {
    fraction: () => fractionRead(inputs),
    async read(toEntry, take, refuse) {
      for (const input of inputs) {
        for await (const objects of input.objects()) {
          const entries: Entry[] = [];
          for (const parsed of objects) {
            try {
              if (parsed.problem !== undefined) refuse(`${input.name}:${parsed.line}: ${parsed.problem}`);
              else if (!isNotice(parsed.value)) entries.push(toEntry(parsed.value));
            } catch (error) {
              if (!(error instanceof MalformedRecord)) throw error;
              refuse(`${input.name}:${parsed.line}: ${error.message}`);
            }
          }
          if (entries.length > 0) await take(entries);
        }
      }
    },
  };
}

async function archiveSource(location: string, criteria: Criteria): Promise<Source> {
  const [{ openArchive }, { search }, { checkLeftovers }] = await Promise.all([
    import('./open-archive.js'),
    import('../archive/reader/search.js'),
    import('../archive/reader/leftovers.js'),
  ]);
  const file = join(location, 'entries.jsonl');
  if (existsSync(file) && !existsSync(join(location, 'ledger')))
    throw new ConfigError(`${location} is no archive: did you mean ${file}?`);
  const archive = await openArchive(location, { cached: true });
  await checkLeftovers(archive);
  let reached = 0;
  return {
    fraction: () => reached / archive.size,
    async read(toEntry, take, refuse) {
      const readable = ({ entry, place }: Found): Entry[] => {
        reached = place;
        try {
          return [toEntry(entry)];
        } catch (error) {
          refuse(`entry ${place}: ${messageOf(error)}`);
          return [];
        }
      };
      const onDamage = ({ message }: Error): void => refuse(`the rest of a segment, since ${message}`);
      for await (const found of search(archive, criteria, onDamage)) await take(found.flatMap(readable));
    },
  };
}

async function sourceFor(name: string, options: QueryOptions): Promise<Source> {
  if (name.startsWith('kafka:')) return (await import('./kafka-source.js')).kafkaSource(name, options);
  const isArchive = name.startsWith('s3:') || statSync(name, { throwIfNoEntry: false })?.isDirectory();
  return isArchive ? archiveSource(name, options) : fileSource(name);
}

async function printCounts(counts: Counts, format: QueryOptions['format']): Promise<void> {
  const printer = COUNT_PRINTERS[format];
  let text = printer.header(counts.names);
  for (const count of counts.all()) {
    text += printer.line(counts.names, count);
    if (text.length < PRINTED_AT_ONCE) continue;
    await print(text);
    text = '';
  }
  await print(text);
}

export async function query(name: string, options: QueryOptions): Promise<number> {
  const matches = filterFor(options);
  const printer = PRINTERS[options.format];
  const counts = options.countBy && new Counts(options.countBy.flatMap((names) => names.split(',')));
  const duplicates = options.duplicates ? undefined : new Duplicates();
  const source = await sourceFor(name, options);
  let header = counts ? '' : printer.header;
  let [read, found, unreadable] = [0, 0, 0];
  const take = async (entries: Entry[]): Promise<void> => {
    const wanted = entries.filter((entry) => matches(entry) && !duplicates?.isRepeat(entry));
    read += entries.length;
    found += wanted.length;
    if (counts) {
      for (const entry of wanted) counts.add(entry);
      return;
    }
    const text = header + wanted.map(printer.line).join('');
    header = '';
    await print(text);
  };
  const hideProgress = showProgress(() => ({ fraction: source.fraction(), text: `${read} read, ${found} found` }));
  try {
    // A source is not trusted to be clean, so what is printed passes projection as an export does.
    await source.read(storedEntry, take, (message) => {
      if (++unreadable <= NAMED_SKIPS) say(`skipped ${message}`);
    });
  } finally {
    hideProgress();
    duplicates?.close();
  }
  if (counts) await printCounts(counts, options.format).finally(() => counts.close());
  await print(header);
  if (unreadable > NAMED_SKIPS) say(`skipped ${unreadable - NAMED_SKIPS} more`);
  if (found === 0 && options.format === 'table') say('no entry matches');
  if (found === 0 && options.identity !== undefined && options.identityKey === undefined)
    say('if a pipeline has keyed this identity, give its key with --identity-key');
  return unreadable > 0 ? EXIT.failed : EXIT.done;
}
