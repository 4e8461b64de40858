/**
 * The names of the kinds in `--controllers`. `--help` prints them, so this file imports nothing: loading the kinds
 * takes longer than all the rest of `--help`. A test compares them with `registry.ts`.
 */
export const SOURCE_KIND_NAMES: readonly string[] = [
  'ScyllaCluster',
  'ManagerCluster',
  'ManagerClusterConfig',
  'ManagerTask',
  'ManagerRestore',
  'ScyllaDBDatacenter',
  'ScyllaDBCluster',
  'ScyllaDBManagerTask',
];

export const POLICY_CONTROLLER = 'managerpolicy';
export const DRILL_CONTROLLER = 'managerdrill';
