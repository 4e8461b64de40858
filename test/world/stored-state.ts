/** The ConfigMap in which a world's daemon keeps its state. */
import { CONTROLLER_NAMESPACE } from './daemon.ts';

export const STATE = 'scylla-manager-controller-state';
export const ENTRY = 'missing-owners.json';

export const getStoredState = (world) => world.get('ConfigMap', STATE, CONTROLLER_NAMESPACE);

export function editStoredState(world, change) {
  world.edit('ConfigMap', STATE, (copy) => void change(copy), CONTROLLER_NAMESPACE);
}

export const getTombstones = (world, entry = ENTRY) =>
  JSON.parse(getStoredState(world).data?.[entry] ?? '{"owners":[]}').owners;
