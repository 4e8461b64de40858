import type { Command } from '../command.ts';
import { booleanType, type Flags, createStringListType, createStringType } from '../flag.ts';
import { clientFlags, clientOptionGroups, daemonPlanFlags, outputFlags } from '../options/client.ts';

export const planFlags = {
  filename: {
    type: createStringListType('file'),
    alias: 'f',
    help: 'Merge these manifests with the live objects: a file, a directory, or - for standard input.',
  },
  prune: {
    type: booleanType,
    default: 'false',
    help: 'With -f, treat live objects that are not in the manifests as deleted, within -n and -l.',
  },
  accept: {
    type: createStringType('file'),
    help: 'With -f, do not exit 3 for the findings whose IDs this file lists.',
  },
  strict: {
    type: booleanType,
    default: 'false',
    help: 'Also exit 3 if anything in the plan is blocked, or could purge snapshots.',
  },
  ...outputFlags,
  ...clientFlags,
  // The other commands accept these too, but only `plan` depends on them enough to list them in its help.
  ...daemonPlanFlags,
} as const satisfies Flags;

export const planCommand: Command<typeof planFlags> = {
  name: 'plan',
  summary: 'Show what the daemon would change in Manager; exit 2 if anything',
  examples: [
    ['plan', 'See what a daemon started now would do'],
    ['plan -f manifests/', 'Review a change; exit 3 if it is blocked or reduces protection'],
    ['plan -f manifests/ --prune --strict', 'Include what the change removes, and fail if it is risky'],
  ],
  flags: planFlags,
  optionGroups: clientOptionGroups,
  load: () => import('./run.ts'),
};
