import type { Command } from '../command.ts';
import { booleanType, type Flags } from '../flag.ts';
import { clientFlags, clientOptionGroups, listOutputFlags } from '../options/client.ts';

export const statusFlags = {
  check: {
    type: booleanType,
    default: 'false',
    help: 'Exit 2 on anything that would raise an alert, or whose health is unknown.',
  },
  'check-daemon': {
    type: booleanType,
    default: 'true',
    help: 'Read the Lease to check that a daemon leads. Turn it off if the daemon runs without leader election.',
  },
  strict: {
    type: booleanType,
    default: 'false',
    help: 'The same as --check.',
  },
  clusters: {
    type: booleanType,
    default: 'false',
    help: 'Show one line for each cluster: its recovery point, repair deadline, last drill and worst problem.',
  },
  problems: { type: booleanType, default: 'false', help: 'Show only what needs attention.' },
  refresh: {
    type: booleanType,
    default: 'false',
    help: "List the buckets now, instead of using the daemon's last listing. This can take minutes.",
  },
  watch: {
    type: booleanType,
    default: 'false',
    alias: 'w',
    help: 'Read again every few seconds, until interrupted.',
  },
  repairs: {
    type: booleanType,
    default: 'false',
    help: "Show each cluster's repair deadline, and where it comes from.",
  },
  timeline: {
    type: booleanType,
    default: 'false',
    help: 'Draw the coming week of runs, those that collide, and the use of shared buckets.',
  },
  ...listOutputFlags,
  ...clientFlags,
} as const satisfies Flags;

export const statusCommand: Command<typeof statusFlags> = {
  name: 'status',
  summary: 'Show whether backups and repairs are working, worst first',
  examples: [
    ['status -n prod --check', 'Fail a script if anything in one namespace needs attention'],
    ['status --clusters --problems', 'Show the clusters that need attention'],
    ['status -n db prod --watch', 'Follow one cluster'],
    ['status --timeline', 'Find backups that would overlap'],
  ],
  positional: {
    name: 'CLUSTER',
    help: "an object's name, Kind/name, or a name or ID in Manager. All are shown by default",
    many: true,
    optional: true,
    completes: 'clustersInView',
  },
  flags: statusFlags,
  optionGroups: clientOptionGroups,
  load: () => import('./run.ts'),
};
