import type { Command } from '../command.ts';
import { booleanType, type Flags } from '../flag.ts';
import { connectionFlags, connectionOptionGroups, manifestOutputFlags } from '../options/client.ts';

export const importFlags = {
  'include-secrets': {
    type: booleanType,
    default: 'false',
    help: 'Also print the agent tokens, as Secrets.',
  },
  ...manifestOutputFlags,
  ...connectionFlags,
  namespace: {
    ...connectionFlags.namespace,
    help: 'Namespace for each cluster whose name in Manager implies none.',
  },
} as const satisfies Flags;

export const importCommand: Command<typeof importFlags> = {
  name: 'import',
  summary: 'Print manifests that adopt the unmanaged clusters and tasks in Manager',
  examples: [
    ['import -n db > manager.yaml', 'Write manifests to review, without tokens'],
    ['import -n db --include-secrets | kubectl apply -f -', 'Adopt everything at once'],
  ],
  flags: importFlags,
  optionGroups: connectionOptionGroups,
  load: () => import('./run.ts'),
};
