#!/usr/bin/env node
import { Command, CommanderError, InvalidArgumentError, Option } from 'commander';
import { OUTCOME_NAMES } from '../record/outcome.js';
import { SHADOW_DECISIONS } from '../record/shadow.js';
import { DECISIONS } from '../record/types.js';
import { messageOf } from '../support/errors.js';
import { EXIT, guardOutput, say } from './output.js';
import { VERSION } from './version.generated.js';

function seconds(text: string): number {
  if (Number(text) > 0) return Number(text);
  throw new InvalidArgumentError('Give a number of seconds.');
}

function single(value: string, earlier: string | undefined): string {
  if (earlier === undefined) return value;
  throw new InvalidArgumentError('Give it once.');
}

function oneOf(choices: readonly string[], flags: string, description: string): Option {
  return new Option(flags, description).choices(choices).argParser((value: string, earlier: string | undefined) => {
    if (choices.includes(value)) return single(value, earlier);
    throw new InvalidArgumentError(`Give one of ${choices.join(', ')}.`);
  });
}

const collect = (value: string, earlier: string[] = []): string[] => [...earlier, value];

/** Loads a command's code only when it runs. */
function run<Arguments extends unknown[]>(load: () => Promise<(...given: Arguments) => Promise<number>>) {
  return async (...given: Arguments): Promise<void> => {
    process.exitCode = await (await load())(...given);
  };
}

const program = new Command('verdictlog')
  .description('A payload-free audit trail for AI agents.')
  .version(VERSION)
  .addHelpText('after', '\nExit status: 0 done, 1 the data or a check failed, 2 wrong usage or config.')
  .exitOverride();

program
  .command('demo')
  .description('run an example agent, and show what it saw beside what left the process')
  .option('--kafka <host:port>', 'also send the records to this broker')
  .option('--topic <name>', 'the topic for --kafka, made if it is missing', 'agent-audit')
  .option('--otlp <url>', 'also send the records and spans to this OTLP/HTTP endpoint')
  .action(run(async () => (await import('./demo.js')).demo));

program
  .command('ship')
  .description('send saved records or entries through every pipeline of a config')
  .argument('<file...>', 'JSON lines, a JSON array or pretty-printed records; - is standard input')
  .requiredOption('--config <file>', 'the YAML config')
  .option('--timeout <seconds>', 'give up after this long without a delivery, and leave the rest in the spool', seconds)
  .action(run(async () => (await import('./ship.js')).ship));

program
  .command('run')
  .description('run the collector service until SIGTERM')
  .requiredOption('--config <file>', 'the YAML config')
  .action(run(async () => (await import('./run.js')).run));

program
  .command('validate')
  .description('check a config, and start nothing')
  .requiredOption('--config <file>', 'the YAML config')
  .action(run(async () => (await import('./validate.js')).validate));

const withScope = (command: Command): Command =>
  command
    .option('--session <id>', 'the session id', single)
    .option('--fact <name=value>', 'a fact, such as tool=lookup; may be repeated', collect)
    .option(
      '--since <time>',
      'from this time on: 2027-01-31, 2027-01-31T09:00:00Z, or an age such as 15m, 2h or 7d',
      single,
    )
    .option('--until <time>', 'before this time', single);

const withFilters = (command: Command): Command =>
  withScope(command)
    .option('--id <id>', 'the entry id', single)
    .option('--trace <id>', 'the trace id', single)
    .option('--identity <identity>', 'the input identity or the enforced one', single)
    .option('--identity-key <file>', "the pipeline's identity key, to find an identity that it has keyed", single)
    .addOption(oneOf(DECISIONS, '--decision <decision>', 'the combined decision'))
    .addOption(oneOf(OUTCOME_NAMES, '--outcome <outcome>', 'what became of the action'))
    .addOption(oneOf(SHADOW_DECISIONS, '--shadow <decision>', 'what a shadow policy would have done'));

const ARCHIVE = 'the archive folder or s3://BUCKET/PREFIX';

const withCheckpoints = (command: Command): Command =>
  command
    .option('--checkpoints <place>', 'published checkpoints: a folder, a file or kafka://HOST:PORT/TOPIC')
    .option('--config <file>', "a config that has that broker's TLS and SASL settings");

const withVerification = (command: Command): Command =>
  withCheckpoints(command).option(
    '--accept-restore <number>',
    'take what this restore has lost as known; may be repeated',
    collect,
  );

withFilters(program.command('query'))
  .description('print the entries that match every filter given')
  .argument(
    '<source>',
    'an archive folder, s3://BUCKET/PREFIX, an entries file, - for standard input, or kafka://HOST:PORT/TOPIC',
  )
  .addOption(new Option('--format <format>', 'how to print').choices(['table', 'jsonl', 'csv']).default('table'))
  .option(
    '--count-by <names>',
    'count by day, month, outcome, decision, reason, policy, point, session or a fact',
    collect,
  )
  .option('--duplicates', 'also print or count a record that came again')
  .option('--registry <url>', "the topic's schema registry")
  .option('--config <file>', "a config whose kafka exporter or receiver has the source's TLS, SASL and registry")
  .action(run(async () => (await import('./query.js')).query));

program
  .command('keygen')
  .description("make a key that signs an archive's checkpoints")
  .argument('<path>', 'for the private key; the public one goes to PATH.pub')
  .option('--origin <name>', 'names the key and the archive that it begins, such as example.com/audit')
  .action(run(async () => (await import('./keygen.js')).keygen));

withVerification(program.command('verify'))
  .description('check an archive, or a bundle that prove wrote')
  .argument('<path>', `${ARCHIVE}, or a bundle`)
  .requiredOption('--key <file>', 'the public key, from someone you trust')
  .action(run(async () => (await import('./verify.js')).verify));

withFilters(program.command('prove'))
  .description('write a bundle that proves an entry, a session or a trace')
  .argument('<archive>', ARCHIVE)
  .option('--out <file>', 'instead of standard output')
  .action(run(async () => (await import('./prove.js')).prove));

withCheckpoints(program.command('retain'))
  .description('show the segments that are due for deletion, or delete them')
  .argument('<archive>', ARCHIVE)
  .option(
    '--older-than <period>',
    "such as 400d, 6mo or 7y; by default the archive's retention. A tenant's own period stays",
  )
  .option('--today <date>', "today's date, which confirms a clock that has jumped")
  .option('--yes', 'go ahead and delete')
  .option('--key <file>', 'the private key, which signs the receipts')
  .action(run(async () => (await import('./retain.js')).retain));

withCheckpoints(withScope(program.command('hold')))
  .description('place a hold on what matches every filter given, release one, or with neither list them')
  .argument('<archive>', ARCHIVE)
  .option('--release <number>', 'end this hold')
  .option('--reason <text>', 'kept in the ledger for good')
  .option('--key <file>', 'the private key, which signs the change')
  .action(run(async () => (await import('./hold.js')).hold));

withVerification(withFilters(program.command('report')))
  .description('write one HTML page about an archive, or about what matches every filter given')
  .argument('<archive>', ARCHIVE)
  .option('--key <file>', 'the public key, to verify the archive')
  .option('--older-than <period>', "what counts as overdue; by default the archive's retention")
  .option('--out <file>', 'instead of standard output')
  .action(run(async () => (await import('./report.js')).report));

program
  .command('copy')
  .description('back an archive up or restore it, copying only what the target lacks')
  .argument('<from>', ARCHIVE)
  .argument('<to>', 'a folder or s3://BUCKET/PREFIX')
  .addOption(
    oneOf(['compliance', 'governance', 'off'], '--object-lock <mode>', 'how to lock the objects of a first copy to S3'),
  )
  .action(run(async () => (await import('./copy.js')).copy));

withCheckpoints(program.command('settle'))
  .description('show what a restored archive lacks, or place its lost holds again and record the loss')
  .argument('<archive>', ARCHIVE)
  .option('--yes', 'go ahead')
  .option('--key <file>', 'the private key, which signs the change')
  .action(run(async () => (await import('./settle.js')).settle));

program
  .command('identify')
  .description("print a context's identity, to prove which record it belongs to")
  .argument('<context.json>', 'the context, exactly as it was emitted; - is standard input')
  .option('--key-file <file>', 'for an hmac-sha256 identity: the key, byte for byte')
  .option('--identity-key <file>', "the pipeline's identity key, to print the identity as it has keyed it")
  .action(run(async () => (await import('./identify.js')).identify));

const withJournalOptions = (command: Command): Command =>
  command
    .option('--session <id>', 'only this session')
    .option('--payloads', 'also print the payloads, unredacted')
    .addOption(new Option('--format <format>', 'how to print').choices(['text', 'jsonl']).default('text'))
    .option('--key <id=file>', 'for what is encrypted: the id of a key, and its file; may be repeated', collect)
    .option('--accept-clear', 'beside --key, also read what is not encrypted');

withJournalOptions(program.command('journal'))
  .description('print what a journal can recall')
  .argument('<source>', 'a JSONL journal, an SQLite database with journals, or postgres://USER@HOST/DATABASE')
  .action(run(async () => (await import('./journal.js')).journal));

withJournalOptions(program.command('approvals'))
  .description('list the approvals that wait, or answer one')
  .argument('<source>', 'a folder of JSONL journals, an SQLite database, or postgres://USER@HOST/DATABASE')
  .option('--approve <id>', 'approve this request', single)
  .option('--reject <id>', 'reject this request', single)
  .option('--approver <name>', 'who decides; it becomes a fact of the entry', single)
  .option('--message <text>', 'why it is rejected; it reaches the trail as it is written', single)
  .action(run(async () => (await import('./approvals.js')).approvals));

guardOutput();
try {
  await program.parseAsync();
} catch (error) {
  if (error instanceof CommanderError) process.exitCode = error.exitCode === 0 ? EXIT.done : EXIT.usage;
  else {
    for (const line of messageOf(error).split('\n')) say(line);
    process.exitCode = (error as Error).name === 'ConfigError' ? EXIT.usage : EXIT.failed;
  }
}
