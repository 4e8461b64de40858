/**
 * The flags that subcommands share. Those that connect to a live installation also read the daemon's environment and
 * config file.
 */
import type { OptionGroup } from '../command.ts';
import {
  booleanType,
  createChoiceType,
  createDurationType,
  createIntegerType,
  type Flags,
  type FlagType,
  limitHelpTo,
  createStringListType,
  createStringType,
} from '../flag.ts';
import { kubernetesOptions, loggingOptions, managerOptions } from './connection.ts';
import { planOptions } from './plan.ts';
import { dnsLabelType, labelSelectorType } from './value-types.ts';

/** For a command that prints with `printInFormat`. */
export const outputFlags = {
  output: {
    type: createChoiceType('table', 'json', 'yaml'),
    default: 'table',
    alias: 'o',
    help: 'Output format.',
  },
} as const satisfies Flags;

/** For a command that supports `-o name` by passing `names` to `printInFormat`. */
export const nameOutputFlags = {
  output: { ...outputFlags.output, type: createChoiceType('table', 'json', 'yaml', 'name') },
} as const satisfies Flags;

/** For a command that prints a table. `printTable` applies the flag itself. */
export const headerFlags = {
  headers: {
    type: booleanType,
    default: 'true',
    shownAs: 'no-headers',
    help: "Omit the table's header.",
  },
} as const satisfies Flags;

/** For a command that prints a list of named items. */
export const listOutputFlags = { ...nameOutputFlags, ...headerFlags } as const satisfies Flags;

/** For a command that prints Kubernetes objects with `printObjects`. */
export const manifestOutputFlags = {
  output: {
    type: createChoiceType('yaml', 'json', 'name'),
    default: 'yaml',
    alias: 'o',
    help: 'Output format.',
  },
} as const satisfies Flags;

const namespaceFlags = {
  /** As in kubectl. The daemon's `--namespace` means something else, so its variable and config key are not read. */
  namespace: { type: dnsLabelType, alias: 'n', completes: 'namespaces', help: 'Namespace of the objects.' },
  'controller-namespace': {
    type: dnsLabelType,
    default: 'scylla-manager',
    from: 'original',
    setting: 'namespace',
    completes: 'namespaces',
    help: "The daemon's --namespace, which contains its state ConfigMap.",
  },
} as const satisfies Flags;

/** As in kubectl, a bare number is seconds. */
const requestTimeoutType: FlagType<number> = {
  name: 'duration',
  parse: (value) => createDurationType(0).parse(/^\d+$/.test(value) ? `${value}s` : value),
};

/** kubectl's flags. They apply to one invocation, so only the command line sets them. */
const kubectlFlags = {
  as: {
    type: createStringType('user'),
    group: 'Kubernetes',
    help: 'User or service account to act as in Kubernetes.',
  },
  'as-group': {
    type: createStringListType('group'),
    group: 'Kubernetes',
    help: 'A group of that user. May be repeated.',
  },
  'request-timeout': {
    type: requestTimeoutType,
    group: 'Kubernetes',
    help: 'Timeout of each request to Kubernetes, and for each read of Manager, such as 5s.',
  },
} as const satisfies Flags;

const impersonationOptions: OptionGroup<typeof kubectlFlags> = {
  flags: kubectlFlags,
  validate: (values) => (values['as-group'] && !values.as ? ['--as-group needs --as'] : []),
};

/** For a command that connects to Manager and Kubernetes, but computes no plan. */
export const connectionFlags = {
  ...namespaceFlags,
  ...limitHelpTo(
    managerOptions.flags,
    'manager-url',
    'manager-ca-file',
    'manager-cert-file',
    'manager-key-file',
  ),
  ...limitHelpTo(kubernetesOptions.flags, 'kubeconfig', 'context'),
  // Commands are interactive and have few requests in flight, so they have no rate limit by default.
  qps: { ...kubernetesOptions.flags.qps, default: '-1' as const, unlisted: true },
  ...kubectlFlags,
  ...limitHelpTo(loggingOptions.flags, 'config', 'debug'),
};

export const connectionOptionGroups: readonly OptionGroup[] = [
  managerOptions,
  kubernetesOptions,
  loggingOptions,
  impersonationOptions,
];

const { selector: daemonSelector, ...scopeFlags } = planOptions.flags;

/** The daemon settings that affect a plan. A command needs them to compute the same plan as the daemon. */
export const daemonPlanFlags = {
  ...scopeFlags,
  'controller-selector': { ...daemonSelector, setting: 'selector', help: "The daemon's --selector." },
} as const satisfies Flags;

/** For a command that reads one cluster, with a `NameResolver`. */
export const clusterFlags = {
  ...connectionFlags,
  namespace: { ...namespaceFlags.namespace, help: "Namespace of the cluster, if not the kubeconfig's." },
  ...limitHelpTo(daemonPlanFlags),
} as const satisfies Flags;

/** For a command that reads the fleet, with `openFleet`. */
export const clientFlags = {
  ...connectionFlags,
  namespace: { ...namespaceFlags.namespace, help: 'Show only this namespace.' },
  'all-namespaces': {
    type: booleanType,
    default: 'false',
    alias: 'A',
    help: 'Show every namespace, even with --namespace. This is the default.',
  },
  selector: {
    type: labelSelectorType,
    alias: 'l',
    help: "Show only objects whose labels match. A task also has its cluster's.",
  },
  ...limitHelpTo(daemonPlanFlags),
} as const satisfies Flags;

/** For `clientFlags` and for `clusterFlags`. */
export const clientOptionGroups: readonly OptionGroup[] = [...connectionOptionGroups, planOptions];

/** For `--parallel` of a command that runs a batch. */
export const parallelType = createIntegerType(1, 1000);

/** Flags shared by the commands that act on one task. */
export const taskFlags = {
  ...outputFlags,
  ...clusterFlags,
  namespace: { ...clusterFlags.namespace, help: "Namespace of the task, if not the kubeconfig's." },
} as const satisfies Flags;

export const taskArgument = {
  name: 'TASK',
  help: '[NAMESPACE/]NAME of a ManagerTask, or CLUSTER/TASK as status prints them.',
  completes: 'tasks',
} as const;

/** Flags shared by `suspend` and `resume`. */
export const suspensionFlags = {
  selector: {
    ...clientFlags.selector,
    help: 'Act on the clusters whose labels match, instead of on named ones.',
  },
  'all-namespaces': { ...clientFlags['all-namespaces'], help: 'With --selector, look in every namespace.' },
  wait: { type: booleanType, default: 'true', help: 'Wait until Manager shows the change.' },
  timeout: { type: createDurationType(0), default: '5m', help: 'Timeout of --wait. 0 disables it.' },
  ...listOutputFlags,
  ...clusterFlags,
} as const satisfies Flags;

export const clustersArgument = {
  name: 'CLUSTER',
  help: 'a cluster, as status prints it. Or choose clusters with --selector.',
  many: true,
  optional: true,
  completes: 'clusters',
} as const;
