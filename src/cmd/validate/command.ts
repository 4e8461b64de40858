import type { Command } from '../command.ts';
import { type Flags, createStringListType } from '../flag.ts';
import { listOutputFlags } from '../options/client.ts';

export const validateFlags = {
  filename: {
    type: createStringListType('file'),
    alias: 'f',
    help: 'The same as FILE, as kubectl and plan take it.',
  },
  ...listOutputFlags,
} as const satisfies Flags;

export const validateCommand: Command<typeof validateFlags> = {
  name: 'validate',
  summary: 'Check manifests offline, and show when their schedules run',
  examples: [
    ['validate backup.yaml repair.yaml', 'Check two files'],
    ['validate - -o json', 'Check standard input, for a script'],
  ],
  flags: validateFlags,
  positional: {
    name: 'FILE',
    many: true,
    completes: 'files',
    help: 'a YAML or JSON file, a directory of them, or - for standard input.',
  },
  load: () => import('./run.ts'),
};
