/** Options that affect a plan: which objects are in scope, and which deletions and features are enabled. */
import type { ControllerDescriptor } from '../../controller/descriptor.ts';
import { DRILL_CONTROLLER, POLICY_CONTROLLER, SOURCE_KIND_NAMES } from '../../kinds/controller-names.ts';
import { listControllerNames, type PlanSettings } from '../../observer/settings.ts';
import { fail, ok } from '../../util/result.ts';
import { formatDidYouMean } from '../../util/text.ts';
import {
  booleanType,
  createChoiceType,
  createCommaListType,
  createDurationType,
  defineSettings,
  type FlagValues,
  createStringType,
} from '../flag.ts';
import { dnsLabelType, labelSelectorType } from './value-types.ts';

/** Each is loaded only by the leader, and only if `--controllers` enables it. */
export const CONTROLLER_DESCRIPTORS: readonly ControllerDescriptor[] = [
  { name: POLICY_CONTROLLER, load: () => import('../../controller/policy/controller.ts') },
  { name: DRILL_CONTROLLER, load: () => import('../../controller/drill/controller.ts') },
];

export const CONTROLLERS = [
  ...listControllerNames(SOURCE_KIND_NAMES),
  ...CONTROLLER_DESCRIPTORS.map(({ name }) => name),
];

/** As in kube-controller-manager, an explicit name overrides `*` regardless of order. */
const controllerListType = createCommaListType<ReadonlySet<string>>('list', (items) => {
  const names = items.filter((item) => item !== '*').map((item) => item.replace(/^-/, ''));
  const unknownName = names.find((name) => !CONTROLLERS.some((known) => known === name));
  if (unknownName !== undefined) {
    return fail(
      `names "${unknownName}", which is none of ${CONTROLLERS.join(', ')}${formatDidYouMean(unknownName, CONTROLLERS)}`,
    );
  }
  const conflictingName = names.find((name) => items.includes(name) && items.includes(`-${name}`));
  if (conflictingName) return fail(`turns ${conflictingName} both on and off`);
  const enabledNames = CONTROLLERS.filter(
    (name) => items.includes(name) || (items.includes('*') && !names.includes(name)),
  );
  return enabledNames.length > 0
    ? ok(new Set(enabledNames))
    : fail('turns nothing on; "*,-orphans" is all but one');
});

/** `AutomaticTLSCertificates` and `AllBeta` are accepted because scylla-operator's controller accepts them. They do nothing. */
const FEATURE_GATES = [
  'ExternalSecretStores',
  'RestoreDrills',
  'AllAlpha',
  'AllBeta',
  'AutomaticTLSCertificates',
];

const featureGatesType = createCommaListType<
  Readonly<Record<'externalSecretStores' | 'restoreDrills', boolean>>
>('list', (items) => {
  const gates = new Map<string, boolean>();
  for (const item of items) {
    const [name = '', ...rest] = item.split('=').map((part) => part.trim());
    if (!FEATURE_GATES.includes(name))
      return fail(`names the unknown gate "${name}"${formatDidYouMean(name, FEATURE_GATES)}`);
    const value = booleanType.parse(rest.join('='));
    if (!value.ok) return fail(`must give ${name}=true or ${name}=false`);
    gates.set(name, value.value);
  }
  const isGateEnabled = (alphaGate: string): boolean =>
    gates.get(alphaGate) ?? gates.get('AllAlpha') ?? false;
  return ok({
    externalSecretStores: isGateEnabled('ExternalSecretStores'),
    restoreDrills: isGateEnabled('RestoreDrills'),
  });
});

const namespaceListType = createCommaListType<readonly string[]>('list', (items) => {
  const invalidName = items.find((item) => !dnsLabelType.parse(item).ok);
  if (invalidName !== undefined) return fail(`names "${invalidName}", which cannot be a namespace`);
  return items.length > 0 ? ok([...new Set(items)]) : fail('names no namespace');
});

const flags = {
  ...defineSettings('Scope', {
    'watch-namespace': { type: dnsLabelType, help: 'Watch only this namespace, for which a Role is enough.' },
    selector: {
      type: labelSelectorType,
      help: 'Reconcile only clusters whose labels match. Their tasks follow them.',
    },
    shard: {
      type: dnsLabelType,
      help: 'Elect a leader of its own, so that several Deployments can split a fleet.',
    },
    controllers: {
      type: controllerListType,
      default: '*',
      help: `What to run, as in "*,-orphans": ${CONTROLLERS.join(', ')}.`,
    },
    'scyllacluster-mode': {
      type: createChoiceType('auto', 'manage', 'observe'),
      default: 'auto',
      help: 'Whether to reconcile ScyllaClusters or only observe them. auto observes with operator 1.18 and later.',
    },
  }),
  ...defineSettings('Deletion', {
    'prune-unmanaged': {
      type: booleanType,
      default: 'false',
      help: "Delete unmanaged backups and repairs, as scylla-operator's controller does.",
    },
    'orphan-grace-period': {
      type: createDurationType(0),
      default: '24h',
      help: 'How long the tasks of a deleted object stay disabled before its deletion policy applies.',
    },
  }),
  ...defineSettings('Features', {
    'feature-gates': {
      type: featureGatesType,
      from: 'original',
      help: 'Alpha features, as in ExternalSecretStores=true,RestoreDrills=true.',
    },
    'secret-store-dir': {
      type: createStringType('dir'),
      help: 'Has a subdirectory of mounted credentials for each namespace. Needs the ExternalSecretStores gate.',
    },
    'drill-namespaces': {
      type: namespaceListType,
      help: 'Where drills may run; by default, wherever objects are watched. Needs the RestoreDrills gate.',
    },
  }),
};

export const planOptions = {
  flags,
  validate: (values: FlagValues<typeof flags>): string[] => [
    ...(values['secret-store-dir'] && !values['feature-gates']?.externalSecretStores
      ? ['--secret-store-dir needs --feature-gates ExternalSecretStores=true']
      : []),
    ...(values['drill-namespaces'] && !values['feature-gates']?.restoreDrills
      ? ['--drill-namespaces needs --feature-gates RestoreDrills=true']
      : []),
  ],
  complete: (
    values: FlagValues<typeof flags>,
    baseSettings: Pick<
      PlanSettings,
      'kinds' | 'traits' | 'namespace' | 'remoteServer' | 'managerWriteTimeout'
    >,
  ): PlanSettings => ({
    ...baseSettings,
    watchNamespace: values['watch-namespace'],
    selects: values.selector ?? (() => true),
    shard: values.shard,
    controllers: new Set(
      [...values.controllers].filter(
        (name) => name !== DRILL_CONTROLLER || values['feature-gates']?.restoreDrills,
      ),
    ),
    scyllaClusterMode: values['scyllacluster-mode'],
    pruneUnmanaged: values['prune-unmanaged'],
    orphanGracePeriod: values['orphan-grace-period'],
    secretStoreDir: values['secret-store-dir'],
    drillNamespaces: values['drill-namespaces'],
  }),
};
