/** The daemon's option groups for leader election, reconciling and serving. */
import { validateElectionTiming } from '../../leaderelection/elector.ts';
import { getLeaseName } from '../../leaderelection/lock.ts';
import type { ControllerSettings, PlanSettings } from '../../observer/settings.ts';
import type { ListenAddress } from '../../server/http-server.ts';
import type { WebhookRegistration } from '../../server/webhook/configuration.ts';
import { readTextFile } from '../../util/text-file.ts';
import type { Env } from '../../util/url.ts';
import {
  booleanType,
  createDurationType,
  createIntegerType,
  decimalType,
  defineSettings,
  type FlagValues,
  createStringType,
} from '../flag.ts';
import { addressType, createUrlType, dnsLabelType, serviceNameType } from './value-types.ts';

const SERVICE_ACCOUNT_NAMESPACE_FILE = '/var/run/secrets/kubernetes.io/serviceaccount/namespace';

const electionFlags = defineSettings('Leader election', {
  namespace: {
    type: dnsLabelType,
    from: 'original',
    help: "Namespace of the Lease and the state ConfigMap. Without it: $LEADER_ELECTION_NAMESPACE, $POD_NAMESPACE, then the service account's.",
  },
  'leader-elect': {
    type: booleanType,
    default: 'true',
    help: 'Work only while holding the Lease. --no-leader-elect is for local debugging.',
  },
  'leader-election-lease-duration': {
    type: createDurationType(1),
    default: '60s',
    from: 'original',
    help: 'How long after the last renewal a standby may acquire the Lease. Whole seconds.',
  },
  'leader-election-renew-deadline': {
    type: createDurationType(1),
    default: '35s',
    from: 'original',
    help: 'How long the leader goes without renewing before it exits.',
  },
  'leader-election-retry-period': {
    type: createDurationType(1),
    default: '10s',
    from: 'original',
    help: 'Interval between attempts to acquire or renew the Lease.',
  },
});

export interface ElectionConfig {
  /** Name of the Lease. */
  readonly name: string;
  readonly leaseDuration: number;
  readonly renewDeadline: number;
  readonly retryPeriod: number;
}

const getElectionTiming = (values: FlagValues<typeof electionFlags>): Omit<ElectionConfig, 'name'> => ({
  leaseDuration: values['leader-election-lease-duration'],
  renewDeadline: values['leader-election-renew-deadline'],
  retryPeriod: values['leader-election-retry-period'],
});

export const electionOptions = {
  flags: electionFlags,
  validate: (values: FlagValues<typeof electionFlags>): string[] =>
    values['leader-elect'] ? validateElectionTiming(getElectionTiming(values)) : [],
  complete: (
    values: FlagValues<typeof electionFlags>,
    shard: string | undefined,
  ): ElectionConfig | undefined =>
    values['leader-elect'] ? { name: getLeaseName(shard), ...getElectionTiming(values) } : undefined,
};

/**
 * Returns the namespace of the Lease. There is no default, because a daemon using the wrong namespace would become a
 * second leader.
 */
export async function findNamespace(
  flag: string | undefined,
  env: Env,
  file = SERVICE_ACCOUNT_NAMESPACE_FILE,
): Promise<string> {
  if (flag) return flag;
  const variable = ['LEADER_ELECTION_NAMESPACE', 'POD_NAMESPACE'].find((name) => env[name]);
  const text = variable
    ? (env[variable] ?? '')
    : await readTextFile(file).catch((cause: unknown) => {
        throw new Error(`set --namespace or POD_NAMESPACE, since ${file} cannot be read`, { cause });
      });
  const namespace = dnsLabelType.parse(text.trim());
  if (!namespace.ok) throw new Error(`${variable ?? file}: "${text}" ${namespace.error}`);
  return namespace.value;
}

const workerCountType = createIntegerType(1, 10_000);

const syncFlags = defineSettings('Syncing', {
  'concurrent-syncs': {
    type: workerCountType,
    default: '5',
    from: 'original',
    help: 'Clusters reconciled concurrently.',
  },
  'sync-timeout': {
    type: createDurationType(1),
    default: '2m',
    help: 'Timeout of one reconcile of one cluster.',
  },
  'poll-interval': {
    type: createDurationType(1),
    default: '1m',
    help: 'How often Manager is checked for drift and for failed or overdue runs.',
  },
  'min-poll-interval': {
    type: createDurationType(1),
    default: '1s',
    help: "The shortest interval that an object's poll-interval annotation can ask for.",
  },
  'max-reconcile-rate': { type: decimalType, default: '100', help: 'Most clusters polled in a second.' },
  'readiness-poll-interval': {
    type: createDurationType(1),
    default: '5s',
    help: 'How often a running restore is checked.',
  },
  'healthcheck-interval': {
    type: createDurationType(1),
    default: '5m',
    help: "How often Manager is asked whether it reaches each cluster's nodes.",
  },
  'healthcheck-concurrent-syncs': {
    type: workerCountType,
    default: '5',
    help: 'Clusters health-checked concurrently.',
  },
  'inventory-interval': {
    type: createDurationType(1),
    default: '24h',
    help: "How often all of a cluster's snapshots are listed. The latest are listed after each backup.",
  },
  'resync-period': {
    type: createDurationType(1),
    default: '12h',
    help: 'How often every cached object is reconciled again, changed or not.',
  },
  'disable-ssa': {
    type: booleanType,
    default: 'false',
    help: 'Write status by merge patch, not server-side apply.',
  },
  'install-crds': {
    type: booleanType,
    default: 'false',
    help: 'Apply the CustomResourceDefinitions at start.',
  },
});

export const syncOptions = {
  flags: syncFlags,
  validate: (values: FlagValues<typeof syncFlags>): string[] =>
    values['max-reconcile-rate'] > 0 ? [] : ['--max-reconcile-rate must be more than 0'],
  complete: (values: FlagValues<typeof syncFlags>, plan: PlanSettings): ControllerSettings => ({
    ...plan,
    concurrentSyncs: values['concurrent-syncs'],
    syncTimeout: values['sync-timeout'],
    resyncPeriod: values['resync-period'],
    pollInterval: values['poll-interval'],
    minPollInterval: values['min-poll-interval'],
    maxReconcileRate: values['max-reconcile-rate'],
    readinessPollInterval: values['readiness-poll-interval'],
    healthcheckInterval: values['healthcheck-interval'],
    healthcheckConcurrentSyncs: values['healthcheck-concurrent-syncs'],
    inventoryInterval: values['inventory-interval'],
    serverSideApply: !values['disable-ssa'],
  }),
};

const servingFlags = {
  ...defineSettings('Metrics and probes', {
    'metrics-bind-address': { type: addressType, default: ':8080', help: 'Serves /metrics. 0 turns it off.' },
    'health-bind-address': {
      type: addressType,
      default: ':8081',
      help: 'Serves /healthz and /readyz. 0 turns it off.',
    },
  }),
  ...defineSettings('Validating webhook', {
    'webhook-cert-dir': {
      type: createStringType('dir'),
      help: 'Directory of tls.crt and tls.key. The webhook runs only if this is set.',
    },
    'webhook-bind-address': {
      type: addressType,
      default: ':9443',
      help: 'Serves the webhook. 0 turns it off.',
    },
    'register-webhook': {
      type: booleanType,
      default: 'false',
      help: 'Create the ValidatingWebhookConfiguration at start, trusting ca.crt (else tls.crt) in --webhook-cert-dir.',
    },
    'webhook-url': { type: createUrlType('https'), help: 'Register the webhook at this URL.' },
    'webhook-service': {
      type: serviceNameType,
      help: 'Register the webhook behind port 443 of this Service.',
    },
  }),
};

export type WebhookRegistrationConfig = Omit<WebhookRegistration, 'kinds' | 'caBundle'>;

/** A disabled server is undefined. */
export interface ServingConfig {
  readonly metrics: ListenAddress | undefined;
  readonly health: ListenAddress | undefined;
  readonly webhook:
    | {
        readonly address: ListenAddress;
        readonly certDir: string;
        readonly registration: WebhookRegistrationConfig | undefined;
      }
    | undefined;
}

type ServingValues = FlagValues<typeof servingFlags>;

function getBindAddresses(
  values: ServingValues,
): Record<'metrics' | 'health' | 'webhook', ListenAddress | undefined> {
  const toEnabledAddress = (value: ListenAddress | 'off'): ListenAddress | undefined =>
    value === 'off' ? undefined : value;
  return {
    metrics: toEnabledAddress(values['metrics-bind-address']),
    health: toEnabledAddress(values['health-bind-address']),
    webhook: values['webhook-cert-dir'] ? toEnabledAddress(values['webhook-bind-address']) : undefined,
  };
}

function findPortConflicts(values: ServingValues): string[] {
  const servers = Object.entries(getBindAddresses(values)).flatMap(([name, bindAddress]) =>
    bindAddress?.port ? [{ name, ...bindAddress }] : [],
  );
  return servers.flatMap((a, index) =>
    servers
      .slice(index + 1)
      .filter((b) => a.port === b.port && (!a.host || !b.host || a.host === b.host))
      .map((b) => `--${a.name}-bind-address and --${b.name}-bind-address both use port ${a.port}`),
  );
}

export const servingOptions = {
  flags: servingFlags,
  validate(values: ServingValues): string[] {
    const errors = findPortConflicts(values);
    const targets = (['webhook-url', 'webhook-service'] as const).filter((name) => values[name]);
    if (!values['register-webhook']) {
      return [...errors, ...targets.map((name) => `--${name} needs --register-webhook`)];
    }
    if (!getBindAddresses(values).webhook) {
      errors.push(
        '--register-webhook needs a running webhook: set --webhook-cert-dir, and an address other than 0',
      );
    }
    if (targets.length !== 1)
      errors.push('--register-webhook needs either --webhook-url or --webhook-service');
    return errors;
  },
  complete(
    values: ServingValues,
    { namespace, shard, watchNamespace }: { namespace: string; shard?: string; watchNamespace?: string },
  ): ServingConfig {
    const { metrics, health, webhook } = getBindAddresses(values);
    const { 'webhook-cert-dir': certDir, 'webhook-url': url, 'webhook-service': service } = values;
    const target = url
      ? { url }
      : service && { service: { namespace: service.namespace ?? namespace, name: service.name } };
    // The configuration is cluster-scoped, so installations in one cluster need distinct names.
    const name = `manager-controller${shard ? `-${shard}` : ''}${watchNamespace ? `.${watchNamespace}` : ''}`;
    const registration = target && { name, target, watchNamespace };
    return {
      metrics,
      health,
      webhook: webhook && certDir ? { address: webhook, certDir, registration } : undefined,
    };
  },
};
