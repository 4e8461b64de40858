/** The fields that ManagerCluster and ManagerClusterConfig share, and their translation. */
import * as z from 'zod/mini';
import { createObjectNameSchema, createStringSchema, optional, required } from '../api/fields.ts';
import { DELETION_POLICIES, type DeletionPolicy } from '../api/names.ts';
import {
  type CredentialSource,
  DEFAULT_SECRET_KEYS,
  type SecretRef,
  type SettingsOverrides,
} from '../model/cluster-settings.ts';
import { isDnsLabel } from '../util/kube-syntax.ts';
import { fail } from '../util/result.ts';
import { quote } from '../util/text.ts';

/** Kubernetes' rule for Secret keys, which also prevents path traversal when a key names a file. */
const key = z
  .string()
  .check(
    z.maxLength(253),
    z.regex(
      /^\.?[-_a-zA-Z0-9][-._a-zA-Z0-9]*$/,
      'must be a key of a Secret: letters, digits, "-", "_" and "."',
    ),
  );

export const secretRef = {
  name: required(
    createObjectNameSchema(),
    'The name of a Secret in this namespace, or of a directory if source is File.',
  ),
  source: optional(
    z.enum(['Secret', 'File']),
    'Secret if unset. File reads <secret-store-dir>/<namespace>/<name>/<key> in the controller, ' +
      'and needs the ExternalSecretStores feature gate.',
  ),
};

export const createKeyField = (
  name: keyof typeof DEFAULT_SECRET_KEYS,
  description: string,
  suffix = '',
): z.ZodMiniOptional<typeof key> =>
  optional(key, `The key that contains ${description}; "${DEFAULT_SECRET_KEYS[name]}" if unset.${suffix}`);

export const formatDefaultKeys = (...names: (keyof typeof DEFAULT_SECRET_KEYS)[]): string =>
  `By default it is read from ${names.map((name) => `"${DEFAULT_SECRET_KEYS[name]}"`).join(' and ')}.`;

/** The spec fields that are identical in both kinds. `translateSharedFields` must translate each. */
export const sharedClusterFields = {
  cqlCredentialsSecretRef: optional(
    z.object({
      ...secretRef,
      usernameKey: createKeyField('usernameKey', 'the user name'),
      passwordKey: createKeyField('passwordKey', 'the password'),
    }),
    `The CQL login, for health checks and the schema. ${formatDefaultKeys('usernameKey', 'passwordKey')}`,
  ),
  alternatorCredentialsSecretRef: optional(
    z.object({
      ...secretRef,
      accessKeyIdKey: createKeyField('accessKeyIdKey', 'the access key ID'),
      secretAccessKeyKey: createKeyField('secretAccessKeyKey', 'the secret access key'),
    }),
    `The login for Alternator. ${formatDefaultKeys('accessKeyIdKey', 'secretAccessKeyKey')} Needs Manager 3.7.`,
  ),
  allowRestoreTo: optional(
    z.array(
      createStringSchema((name) =>
        isDnsLabel(name) ? undefined : fail(`${quote(name)} is not the name of a namespace`),
      ),
    ),
    "The other namespaces whose restores may load this cluster's snapshots. None if unset.",
  ),
};

/** The default differs between the kinds, so each has its own `description`. */
export const createDeletionPolicyField = (
  description: string,
): z.ZodMiniOptional<z.ZodMiniEnum<{ [Policy in DeletionPolicy]: Policy }>> =>
  optional(z.enum(DELETION_POLICIES), description);

export const suspensionStatusFields = {
  suspended: optional(z.boolean(), 'Whether the cluster is suspended in Manager.'),
  suspendedUntil: optional(z.string(), 'When its timed suspension ends.'),
};

type KeyField = keyof typeof DEFAULT_SECRET_KEYS;
type SharedFields = z.infer<z.ZodMiniObject<typeof sharedClusterFields>> & {
  readonly deletionPolicy?: DeletionPolicy;
};

/** `ref` is the value of the spec's `field`, in which `keyFields` may override the default keys. */
export function translateSecretRef(
  field: string,
  ref: (SecretRef & Partial<Record<KeyField, string>>) | undefined,
  keyFields: readonly [KeyField, KeyField],
): CredentialSource | undefined {
  if (!ref) return undefined;
  const getKey = (keyField: KeyField): string => ref[keyField] ?? DEFAULT_SECRET_KEYS[keyField];
  return { ref, keys: [getKey(keyFields[0]), getKey(keyFields[1])], field: `spec.${field}` };
}

/** An unset field is returned as undefined. The spec of a ManagerCluster may be invalid, so this must never throw. */
export function translateSharedFields(spec: SharedFields): SettingsOverrides {
  return {
    cqlCredentialsSecret: translateSecretRef('cqlCredentialsSecretRef', spec.cqlCredentialsSecretRef, [
      'usernameKey',
      'passwordKey',
    ]),
    alternatorCredentialsSecret: translateSecretRef(
      'alternatorCredentialsSecretRef',
      spec.alternatorCredentialsSecretRef,
      ['accessKeyIdKey', 'secretAccessKeyKey'],
    ),
    deletionPolicy: spec.deletionPolicy,
    allowRestoreTo: spec.allowRestoreTo,
  };
}
