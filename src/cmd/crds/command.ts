import type { Command } from '../command.ts';
import { manifestOutputFlags } from '../options/client.ts';

export const crdsCommand: Command<typeof manifestOutputFlags> = {
  name: 'crds',
  summary: 'Print the CustomResourceDefinitions',
  examples: [['crds | kubectl apply --server-side --force-conflicts -f -', 'Install or upgrade them']],
  flags: manifestOutputFlags,
  load: () => import('./run.ts'),
};
