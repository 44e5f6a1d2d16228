import { accessSync, constants } from 'node:fs';
import { checkIdentities, checkRunnable, loadConfig } from '../collector/config.js';
import { isObject } from '../record/json.js';
import { codeOf } from '../support/errors.js';
import { BUILT_IN } from './components.js';
import { counted, EXIT, print, say } from './output.js';

/** Secrets and certificates are read when they are used, and may be mounted only then, so a missing one is no fault yet. */
function warnOfUnreadable(settings: unknown, where: string): void {
  if (!isObject(settings)) return;
  for (const [name, value] of Object.entries(settings)) {
    warnOfUnreadable(value, `${where}.${name}`);
    if (!name.endsWith('File') || typeof value !== 'string') continue;
    try {
      accessSync(value, constants.R_OK);
    } catch (error) {
      say(`${where}.${name} cannot be read here (${codeOf(error)})`);
    }
  }
}

export async function validate(options: { config: string }): Promise<number> {
  const config = await loadConfig(options.config, BUILT_IN);
  const hasReceivers = config.pipelines.some(({ receivers }) => receivers.length > 0);
  if (hasReceivers) checkRunnable(config);
  checkIdentities(config);
  for (const kind of ['receivers', 'exporters'] as const)
    for (const component of config[kind]) warnOfUnreadable(component.config, `${kind}.${component.id}`);
  await print(
    `The config is valid: ${counted(config.pipelines.length, 'pipeline')}${hasReceivers ? '' : ', with no receiver, for ship alone'}.\n`,
  );
  return EXIT.done;
}
