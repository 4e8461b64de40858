import { daemonCommand } from '../src/cmd/daemon/command.ts';
import { completeSettings } from '../src/cmd/daemon/run.ts';
import { parseDefaults } from '../src/cmd/settings/resolve.ts';
import type { ControllerSettings } from '../src/observer/settings.ts';

/** Returns the settings of a daemon whose only flag is `--namespace`. */
export const getDefaultSettings = (namespace: string): ControllerSettings =>
  completeSettings(parseDefaults(daemonCommand.flags), namespace, undefined);
