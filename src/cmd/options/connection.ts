/** The option groups for the connections to Manager and Kubernetes, and for logging. */
import type { CredentialSettings } from '../../clientset/credentials.ts';
import type { Transport } from '../../clientset/types.ts';
import type { ManagerTransport } from '../../managerclient/transport.ts';
import type { Clock } from '../../util/clock.ts';
import { createLogger, type Logger } from '../../util/log.ts';
import type { Env } from '../../util/url.ts';
import type { Io } from '../command.ts';
import {
  booleanType,
  createChoiceType,
  createDurationType,
  createIntegerType,
  decimalType,
  defineSettings,
  type FlagValues,
  createStringType,
} from '../flag.ts';
import { createUrlType } from './value-types.ts';

const managerFlags = defineSettings('Scylla Manager', {
  'manager-url': {
    type: createUrlType('http', 'https'),
    default: 'http://scylla-manager/api/v1',
    help: "Base URL of Manager's API.",
  },
  'manager-ca-file': { type: createStringType('file'), help: "CA certificates that sign Manager's, in PEM." },
  'manager-cert-file': { type: createStringType('file'), help: 'Client certificate for Manager, in PEM.' },
  'manager-key-file': { type: createStringType('file'), help: 'Key of the client certificate, in PEM.' },
  'manager-timeout': {
    type: createDurationType(1),
    default: '15s',
    help: 'Timeout of a read, start, stop or delete request to Manager.',
  },
  'manager-write-timeout': {
    type: createDurationType(1),
    default: '1m',
    help: 'Timeout of a create, update or suspend request to Manager. A restore gets ten times this.',
  },
});

export interface ManagerTarget {
  readonly transport: ManagerTransport;
  readonly timeout: number;
  readonly writeTimeout: number;
}

const TLS_FLAGS = ['manager-ca-file', 'manager-cert-file', 'manager-key-file'] as const;

export const managerOptions = {
  flags: managerFlags,
  validate(values: FlagValues<typeof managerFlags>): string[] {
    const errors: string[] = [];
    if (!values['manager-cert-file'] !== !values['manager-key-file']) {
      errors.push('--manager-cert-file and --manager-key-file must be given together');
    }
    const tls = TLS_FLAGS.find((name) => values[name]);
    if (tls && new URL(values['manager-url']).protocol !== 'https:') {
      errors.push(`--${tls} needs a --manager-url that begins with https://`);
    }
    return errors;
  },
  async complete(
    values: FlagValues<typeof managerFlags>,
    { env, clock, log }: { env: Env; clock: Clock; log: Logger },
  ): Promise<ManagerTarget> {
    const { createHttpTransport } = await import('../../managerclient/axios-transport.ts');
    const transport = await createHttpTransport({
      url: values['manager-url'],
      caFile: values['manager-ca-file'],
      certFile: values['manager-cert-file'],
      keyFile: values['manager-key-file'],
      env,
      clock,
      log,
    });
    return { transport, timeout: values['manager-timeout'], writeTimeout: values['manager-write-timeout'] };
  },
};

const kubernetesFlags = defineSettings('Kubernetes', {
  kubeconfig: {
    type: createStringType('file'),
    from: 'original',
    help: "Credentials for Kubernetes. Without it: $KUBECONFIG, ~/.kube/config, then the pod's service account.",
  },
  context: { type: createStringType('name'), help: 'Context of that kubeconfig, if not its current one.' },
  qps: {
    type: decimalType,
    from: 'original',
    help: 'Requests a second to Kubernetes. No limit if negative, or if neither this nor --burst is set.',
  },
  burst: {
    type: createIntegerType(0, 2 ** 31 - 1),
    from: 'original',
    help: 'Requests allowed at once before --qps applies. If only one is set, --qps is 50 or --burst is 75.',
  },
  'remote-kubeconfig': {
    type: createStringType('file'),
    help: "Watch this kubeconfig's cluster instead. The Lease and the state stay in the local one.",
  },
  'remote-qps': { type: decimalType, help: 'Requests a second to the remote cluster. No limit by default.' },
});

export interface RateLimit {
  /** Negative for no limit. */
  readonly qps: number;
  readonly burst: number;
}

/** Connection parameters of an API server. No request has been sent yet. */
export interface KubeTarget extends RateLimit {
  readonly transport: Transport;
  readonly server: string;
  /** Namespace of the kubeconfig's context. */
  readonly namespace: string | undefined;
}

export interface KubeTargets {
  /** The API server that stores the Lease and the state ConfigMap. */
  readonly local: KubeTarget;
  /** The API server that stores the watched objects, if it is not `local`. */
  readonly remote: KubeTarget | undefined;
}

/** scylla-operator's defaults. They complete a rate limit of which only one flag is set. */
const OPERATOR_RATE_LIMIT: RateLimit = { qps: 50, burst: 75 };

/**
 * If neither is set there is no limit, and the API server's priority and fairness paces the client. Otherwise they mean
 * what they do in client-go: 0 selects its default, and a negative `qps` disables the limit.
 */
export function resolveRateLimit(qps: number | undefined, burst: number | undefined): RateLimit {
  const defaultQps = burst === undefined ? -1 : OPERATOR_RATE_LIMIT.qps;
  return { qps: (qps ?? defaultQps) || 5, burst: (burst ?? OPERATOR_RATE_LIMIT.burst) || 10 };
}

export const kubernetesOptions = {
  flags: kubernetesFlags,
  validate: (): string[] => [],
  async complete(
    values: FlagValues<typeof kubernetesFlags> & {
      readonly as?: string;
      readonly 'as-group'?: readonly string[];
    },
    connectionContext: CredentialSettings & { readonly signal?: AbortSignal },
  ): Promise<KubeTargets> {
    const { connect } = await import('../../clientset/connect.ts');
    const { kubeconfig, context, 'remote-kubeconfig': remoteConfig, 'remote-qps': remoteQps } = values;
    const commonOptions = { as: values.as, asGroups: values['as-group'], ...connectionContext };
    const local = await connect({ kubeconfig, context, ...commonOptions });
    const remote = remoteConfig ? await connect({ kubeconfig: remoteConfig, ...commonOptions }) : undefined;
    return {
      local: { ...local, ...resolveRateLimit(values.qps, values.burst) },
      // The same proportion as in `OPERATOR_RATE_LIMIT`.
      remote: remote && {
        ...remote,
        ...resolveRateLimit(remoteQps, remoteQps && Math.ceil(remoteQps * 1.5)),
      },
    };
  },
};

/** klog's level for debugging detail. */
const DEBUG_LEVEL = 4;

const loggingFlags = defineSettings('Configuration and logs', {
  config: { type: createStringType('file'), help: 'YAML or JSON file whose keys are flag names.' },
  debug: { type: booleanType, default: 'false', alias: 'd', help: 'Log debugging detail.' },
  loglevel: {
    type: createIntegerType(0, 2 ** 31 - 1),
    default: '0',
    synonym: 'v',
    from: 'original',
    help: '0 to 3 log the same; 4 and up is --debug.',
  },
  'log-format': {
    type: createChoiceType('text', 'json'),
    default: 'text',
    help: 'Format of the log on standard error.',
  },
});

export const loggingOptions = {
  flags: loggingFlags,
  validate: (): string[] => [],
  complete: (
    values: FlagValues<typeof loggingFlags>,
    { clock, stderr }: Pick<Io, 'clock' | 'stderr'>,
  ): Logger =>
    createLogger({
      level: values.debug || values.loglevel >= DEBUG_LEVEL ? 'debug' : 'info',
      format: values['log-format'],
      clock,
      write: (line) => stderr.write(`${line}\n`),
    }),
};
