import type { Command } from '../command.ts';
import { clientOptionGroups, clustersArgument, suspensionFlags } from '../options/client.ts';

export const resumeCommand: Command<typeof suspensionFlags> = {
  name: 'resume',
  summary: 'End a suspension early, and start what it interrupted or missed',
  examples: [['resume -n db prod', 'The upgrade is done']],
  flags: suspensionFlags,
  optionGroups: clientOptionGroups,
  positional: clustersArgument,
  load: () => import('./run.ts'),
};
