/**
 * The settings of one cluster. Its object's annotations, its spec and its config are all translated into this type, and
 * no other code reads them.
 */
import { type AnnotationValues, readAnnotations } from '../api/annotations.ts';
import { ANNOTATIONS, formatFieldPath } from '../api/names.ts';
import type { ObjectMeta } from '../clientset/types.ts';
import type { BlockingReason, Labels } from './common.ts';
import type { LegalHold } from './holds.ts';

/** A Secret in the cluster's namespace, or a directory of mounted files. */
export interface SecretRef {
  readonly name: string;
  readonly source?: 'Secret' | 'File';
}

/** The location of a pair of credentials, such as a user name and its password. */
export interface CredentialSource {
  readonly ref: SecretRef;
  readonly keys: readonly [string, string];
  /** The field or annotation that references it, for messages. */
  readonly field: string;
}

/** The keys that a reference reads when it names none. */
export const DEFAULT_SECRET_KEYS = {
  key: 'token',
  usernameKey: 'username',
  passwordKey: 'password',
  certificateKey: 'tls.crt',
  privateKeyKey: 'tls.key',
  accessKeyIdKey: 'accessKeyId',
  secretAccessKeyKey: 'secretAccessKey',
} as const;

type CredentialSetting = 'cqlCredentialsSecret' | 'alternatorCredentialsSecret';

/** A setting that an annotation can express has that annotation's key in `ANNOTATIONS`, except `backupsRequired`. */
export interface ClusterSettings extends Omit<
  AnnotationValues,
  CredentialSetting | 'backups' | 'scratch' | 'runRequestedAt'
> {
  /** The labels that policies, `-l` and `--selector` match. */
  readonly labels: Labels;
  readonly cqlCredentialsSecret?: CredentialSource;
  readonly alternatorCredentialsSecret?: CredentialSource;
  /** The cluster's data is disposable. Undefined if that is unknown, because its value is invalid or `error` is set. */
  readonly scratch: boolean | undefined;
  /** Its config's `snapshotHolds`. Undefined without a valid config, which ends no hold. */
  readonly legalHolds?: readonly LegalHold[];
  /** The other namespaces whose restores may load its snapshots. */
  readonly allowRestoreTo?: readonly string[];
  /** False suppresses the alert for a cluster without a backup. */
  readonly backupsRequired: boolean;
  /** Whether scylla-operator 1.18 or later would register it. Undefined if that is unknown, as in `validate`. */
  readonly isOperatorInCharge?: boolean;
  /** Its config is invalid, duplicated or unreadable. The other settings are then incomplete, and must cause no write. */
  readonly error?: BlockingReason;
}

/** The settings that one source declares. A key that is present overrides, even if its value is undefined. */
export type SettingsOverrides = Partial<Omit<ClusterSettings, 'labels' | 'error'>>;

function toCredentialSource(
  values: AnnotationValues,
  annotation: CredentialSetting,
  keys: CredentialSource['keys'],
): CredentialSource | undefined {
  const name = values[annotation];
  if (name === undefined) return undefined;
  return {
    ref: { name },
    keys,
    field: formatFieldPath(['metadata', 'annotations', ANNOTATIONS[annotation]]),
  };
}

/** The settings that the labels and annotations of one object declare, with the defaults for the others. */
export function readMetadataSettings(metadata: Pick<ObjectMeta, 'labels' | 'annotations'>): ClusterSettings {
  const { values } = readAnnotations(metadata);
  const { backups, runRequestedAt, ...settings } = values;
  const { usernameKey, passwordKey, accessKeyIdKey, secretAccessKeyKey } = DEFAULT_SECRET_KEYS;
  return {
    ...settings,
    labels: metadata.labels ?? {},
    cqlCredentialsSecret: toCredentialSource(values, 'cqlCredentialsSecret', [usernameKey, passwordKey]),
    alternatorCredentialsSecret: toCredentialSource(values, 'alternatorCredentialsSecret', [
      accessKeyIdKey,
      secretAccessKeyKey,
    ]),
    scratch: metadata.annotations?.[ANNOTATIONS.scratch] === undefined ? false : values.scratch,
    backupsRequired: backups === undefined,
  };
}

/** The names of the Secrets that `sources` read. */
export const listSecretNames = (sources: readonly ({ readonly ref: SecretRef } | undefined)[]): string[] =>
  sources.flatMap((source) => (source && source.ref.source !== 'File' ? source.ref.name : []));

export const listCredentialSources = (settings: SettingsOverrides): CredentialSource[] =>
  [settings.cqlCredentialsSecret, settings.alternatorCredentialsSecret].filter(
    (source) => source !== undefined,
  );

/** The settings that are part of a cluster's `revision`. No write to Manager depends on its labels. */
export const getRevisionFields = ({ labels, ...fields }: ClusterSettings): object => fields;
