import { notesWith } from '../archive/format/checkpoint.js';
import type { Archive } from '../archive/reader/archive.js';
import { loadArchive } from '../archive/reader/load.js';
import { markOf } from '../archive/storage/mark.js';
import { openStorage } from '../archive/storage/open.js';
import { holdText } from '../archive/wording.js';
import { protectForNewHold } from '../archive/writer/object-locks.js';
import { findLoss, type Loss, recordLoss } from '../archive/writer/settle.js';
import { type PlaceOptions, placesOf, publishChange, writerFor } from './open-archive.js';
import { EXIT, printLines } from './output.js';

function lossLines({ size, state }: Archive, { latest, holds, policy }: Loss): string[] {
  return [
    `The archive has ${size} entries and ${state.notes} notes. The checkpoint of ${latest.time} has ${latest.size} and ${notesWith(latest)}.`,
    ...holds.map(({ scope, reason }) => `It lacks a hold on ${holdText(scope)}${reason && `: ${reason}`}`),
    ...(policy ? [`It lacks a later policy, with a minimum retention of ${policy.minimum}.`] : []),
  ];
}

export async function settle(
  location: string,
  options: PlaceOptions & { yes?: boolean; key?: string },
): Promise<number> {
  const archive = await loadArchive(await openStorage(location));
  const places = await placesOf(archive, options);
  const loss = places.length > 0 ? await findLoss(archive, places) : undefined;
  const unknown =
    'No published checkpoints are known, so nothing shows which holds or entries it lacks. Give any with --checkpoints.';
  await printLines(
    loss ? lossLines(archive, loss) : [places.length > 0 ? 'The archive lacks nothing that was published.' : unknown],
  );
  if (!loss && !(await markOf(archive.storage))) return EXIT.done;
  if (!options.yes) {
    const takesOver = `It then publishes to ${places.map(({ name }) => name).join(' and ')}, and the original's writers refuse to start. For a drill, give a copy of the checkpoints.`;
    await printLines([
      'Nothing was changed. Stop its writers, and add --yes and --key to go on from this state.',
      ...(loss ? [takesOver] : []),
    ]);
    return EXIT.done;
  }
  const writer = await writerFor(archive, options.key);
  await recordLoss(writer, loss);
  if (loss) await publishChange(writer.archive, options);
  if (loss?.holds.length) await protectForNewHold(writer.archive);
  const restore = loss && writer.archive.state.restores.at(-1);
  await printLines([
    restore
      ? `Settled as restore ${restore.id}, with ${writer.archive.state.holds.length} holds in force.`
      : 'Settled.',
  ]);
  return EXIT.done;
}
