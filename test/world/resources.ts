/** The kinds that a test can name. */
import { CONFIG_MAPS, SECRETS } from '../../src/clientset/types.ts';
import { API_KINDS, SOURCE_KINDS, UNVALIDATED_KINDS } from '../../src/kinds/registry.ts';

export const SOURCE_RESOURCES = Object.values(SOURCE_KINDS).map(({ resource }) => resource);
export const RESOURCES = [
  CONFIG_MAPS,
  SECRETS,
  ...[...API_KINDS, ...UNVALIDATED_KINDS].map(({ resource }) => resource),
];

/** `kind` is the name of one of those. For any other kind, such as a Job, pass its `Resource` instead. */
export function getResource(kind) {
  const resource = typeof kind === 'string' ? RESOURCES.find((item) => item.kind === kind) : kind;
  if (!resource) throw new Error(`the kind ${kind} is not in RESOURCES: add it, or pass its Resource`);
  return resource;
}
