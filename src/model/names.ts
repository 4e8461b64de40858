/**
 * Keys, and the names of objects and tasks in messages. A key identifies one unit of work: a Manager cluster with its
 * desired state.
 */
import { API_VERSION } from '../api/names.ts';
import type { ConfigRef } from './desired.ts';
import type { ActionTarget, ObservedCluster, ObservedTask, Owner, OwnerRef } from './index.ts';

/** Objects that request the same name share a key, so that one reconcile selects the owner. */
export const buildNameKey = (name: string): string => `cluster:${name}`;
/** For a cluster object that requests no name or a disallowed one, or that does not exist. */
export const buildObjectKey = ({ kind, namespace, name }: Omit<OwnerRef, 'uid'>): string =>
  `object:${kind}/${namespace}/${name}`;
/** For a Manager cluster that no object owns. */
export const buildClusterKey = ({ name, id }: ObservedCluster): string =>
  name ? buildNameKey(name) : `id:${id}`;

/** The part of `key` after `prefix`; undefined if it has another prefix. */
export function parseKeyPart(key: string, prefix: 'cluster' | 'object' | 'id'): string | undefined {
  return key.startsWith(`${prefix}:`) ? key.slice(prefix.length + 1) : undefined;
}

/** For display: the cluster's name or ID in Manager, or else its object's namespace and name. */
export const formatKey = (key: string): string =>
  parseKeyPart(key, 'cluster') ?? parseKeyPart(key, 'id') ?? key.slice(key.indexOf('/') + 1);

export function describeOwner({ kind, namespace, name }: Omit<OwnerRef, 'uid'>): string {
  return `${kind} ${namespace}/${name}`;
}

export function formatTaskTitle({ type, name, id }: { type: string; name: string; id?: string }): string {
  return name ? `${type} ${JSON.stringify(name)}` : `nameless ${type}${id ? ` ${id}` : ''}`;
}

/** A task that nothing declares is reported on the object that owns its cluster. */
export function buildUndeclaredTarget(task: ObservedTask, owner: Owner | undefined): ActionTarget {
  return { id: task.id, title: formatTaskTitle(task), owner, revision: '' };
}

/** `value` is inserted as it is, so it must be valid shell syntax. */
export const formatKubectlAnnotate = (
  { kind, namespace, name }: Omit<OwnerRef, 'uid'>,
  key: string,
  value: string,
): string => `kubectl -n ${namespace} annotate --overwrite ${kind.toLowerCase()} ${name} ${key}=${value}`;

/** The shell command that sets the annotation `key` for `owner`: on its config if it takes one, which it may create. */
export function buildAnnotateCommand(
  { owner, configRef }: { readonly owner: OwnerRef; readonly configRef?: ConfigRef },
  key: string,
  value: string,
): string {
  const { kind, name } = configRef ?? owner;
  if (name !== undefined)
    return formatKubectlAnnotate({ kind, namespace: owner.namespace, name }, key, value);
  const manifest = {
    apiVersion: API_VERSION,
    kind,
    metadata: { name: owner.name, annotations: { [key]: value } },
    spec: { clusterRef: { kind: owner.kind, name: owner.name } },
  };
  return `echo '${JSON.stringify(manifest)}' | kubectl -n ${owner.namespace} create -f -`;
}
