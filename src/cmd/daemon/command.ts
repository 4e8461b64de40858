/** The daemon's command and all its flags. Each option group validates its own. */
import type { Command, OptionGroup } from '../command.ts';
import { kubernetesOptions, loggingOptions, managerOptions } from '../options/connection.ts';
import { electionOptions, servingOptions, syncOptions } from '../options/daemon.ts';
import { planOptions } from '../options/plan.ts';

export const daemonFlags = {
  ...managerOptions.flags,
  ...kubernetesOptions.flags,
  ...syncOptions.flags,
  ...planOptions.flags,
  ...electionOptions.flags,
  ...servingOptions.flags,
  ...loggingOptions.flags,
};

const daemonOptionGroups: readonly OptionGroup[] = [
  managerOptions,
  kubernetesOptions,
  syncOptions,
  planOptions,
  electionOptions,
  servingOptions,
  loggingOptions,
];

export const daemonCommand: Command<typeof daemonFlags> = {
  // scylla-operator's controller is started as `scylla-operator manager-controller`, so that command name is accepted
  // too.
  name: 'manager-controller',
  summary: "Keep Scylla Manager's clusters and tasks in step with Kubernetes objects",
  examples: [
    [
      'daemon --namespace scylla-manager --manager-url http://localhost:5080/api/v1',
      'Run from outside the cluster',
    ],
    ['daemon --shard eu --selector "region in (eu-1,eu-2)"', 'Reconcile part of a fleet'],
  ],
  flags: daemonFlags,
  optionGroups: daemonOptionGroups,
  logsWarnings: true,
  load: () => import('./run.ts'),
};
