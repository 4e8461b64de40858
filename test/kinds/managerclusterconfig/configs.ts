/** ManagerClusterConfigs in a `World`. */
export const CONFIG = 'ManagerClusterConfig';

/** A config for the ScyllaCluster `prod`, unless `spec` has another `clusterRef`. */
export const putConfig = (world, spec = {}, metadata = {}, name = 'prod') =>
  world.put(CONFIG, name, { clusterRef: { kind: 'ScyllaCluster', name: 'prod' }, ...spec }, metadata);

export const getConfigReadiness = (world, name = 'prod') => world.getStatusAndReason(CONFIG, name, 'Ready');
