import type { Command } from '../command.ts';
import { createDurationType, createStringType, type Flags } from '../flag.ts';
import { clientFlags, clientOptionGroups, headerFlags, outputFlags } from '../options/client.ts';

export const doctorFlags = {
  'service-account': {
    type: createStringType('name'),
    help: "The daemon's service account, whose permissions are checked. By default, that of its Pod.",
  },
  'recovery-file': {
    type: createStringType('file'),
    help: 'Also check that this file of "recovery export" has every cluster, ID and bucket.',
  },
  timeout: {
    type: createDurationType(1),
    default: '1m',
    help: "Timeout of the check of one backup's buckets.",
  },
  ...outputFlags,
  ...headerFlags,
  ...clientFlags,
} as const satisfies Flags;

export const doctorCommand: Command<typeof doctorFlags> = {
  name: 'doctor',
  summary: 'Find why the installation or a cluster does not work',
  examples: [
    ['doctor', 'Check the installation and every cluster'],
    ['doctor -n db prod', 'Check the installation and one cluster'],
  ],
  positional: {
    name: 'CLUSTER',
    help: "an object's name, Kind/name, or a name or ID in Manager. All are checked by default",
    many: true,
    optional: true,
    completes: 'clustersInView',
  },
  flags: doctorFlags,
  optionGroups: clientOptionGroups,
  load: () => import('./run.ts'),
};
