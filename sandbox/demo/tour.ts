import type { ManagerSimulator } from '../manager/simulator.ts';
import { quoteShellWord } from './shell.ts';

type NamedEntities = readonly { readonly id: string; readonly name: string }[];

const findIdByName = (items: NamedEntities, entityName: string): string =>
  items.find(({ name }) => name === entityName)?.id ?? '';

/** Formats the suggested commands. They are indented, and the tests run them. */
export function formatTour(envFile: string, simulator: ManagerSimulator): string {
  const cluster = findIdByName(simulator.call('GET', '/clusters') as NamedEntities, 'db/example');
  const repair = findIdByName(simulator.call('GET', `/cluster/${cluster}/tasks`) as NamedEntities, 'weekly');
  const sections: Record<string, string[]> = {
    'First, point that terminal at the sandbox': [
      `source ${quoteShellWord(envFile)}`,
      'kubectl -n db get scyllaclusters,managerclusters,managertasks',
    ],
    'Edit a backup': [
      `kubectl -n db patch managertask vm-backup --type=merge -p '{"spec":{"backup":{"retentionDays":60}}}'`,
    ],
    'Break it, run it now, and see it reported': [
      'curl -X POST "$MANAGER/_sim/fail?type=backup&cause=disk+full"',
      'kubectl -n db annotate --overwrite managertask vm-backup manager-controller.io/run-requested-at="$(date)"',
      'kubectl -n db wait managertask/vm-backup --for=condition=Healthy=False',
      'manager-controller status',
      'curl -s "$METRICS" | grep ^manager_controller_task_failing',
    ],
    'Fix it, and follow a run': [
      'curl -X DELETE "$MANAGER/_sim/fail"',
      'manager-controller run -n db vm-backup --wait',
    ],
    'Drop a table, and restore it': [
      'sandbox/accident.sh dropped-table',
      'manager-controller snapshots -n db vm',
      'manager-controller snapshots -n db vm --before "1h ago" --keyspace app.orders --schema | cqlsh 192.0.2.10',
      'manager-controller restore -n db vm --before "1h ago" --keyspace app.orders --content Tables --wait --yes',
      "cqlsh 192.0.2.10 -e 'SELECT COUNT(*) FROM app.orders'",
    ],
    'Register a cluster manually, and import it into Kubernetes': [
      `curl "$MANAGER/api/v1/clusters" -d '{"name":"legacy","host":"192.0.2.20","auth_token":"demo"}'`,
      'manager-controller import -n db --include-secrets | kubectl apply -f -',
    ],
    'Disable a repair directly in Manager, and see the drift reverted': [
      `curl -X PUT "$MANAGER/api/v1/cluster/${cluster}/task/repair/${repair}/stop?disable=true"`,
      'sleep 3; kubectl -n db events --types=Warning',
    ],
  };
  return Object.entries(sections)
    .map(([title, commands]) => [`${title}:`, ...commands.map((command) => `    ${command}`)].join('\n'))
    .join('\n\n');
}
