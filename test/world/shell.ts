/** Runs a shell line that a message suggests, against a `World`. A real shell expands and splits its words. */
import { execFileSync } from 'node:child_process';
import { runCql } from '../../sandbox/manager/cqlsh.ts';
import { runCommand } from './commands.ts';

function splitWords(command, env) {
  const options = { env: { PATH: process.env.PATH, ...env }, encoding: 'utf8', stdio: 'pipe' };
  return execFileSync('sh', ['-c', `printf '%s\\0' ${command}`], options)
    .split('\0')
    .slice(0, -1);
}

const KINDS = { managercluster: 'ManagerCluster', managerclusterconfig: 'ManagerClusterConfig' };

function runKubectl(world, [, namespace, verb, ...args], input) {
  if (verb === 'patch') {
    const { spec } = JSON.parse(args.at(-1));
    world.editSpec(KINDS[args[0]], args[1], (current) => Object.assign(current, spec), namespace);
  } else if (args[0] === 'secret') {
    const literals = args.slice(3).map((item) => /^--from-literal=(\w+)=(.*)$/.exec(item).slice(1));
    world.putSecret(args[2], Object.fromEntries(literals), { namespace });
  } else {
    const { kind, metadata, spec } = JSON.parse(input);
    world.put(kind, metadata.name, spec, { namespace });
  }
}

/**
 * Returns the output of the last command, and throws at the first that fails. A `restore` is confirmed at its prompt.
 * `isReport` says that the line may exit with an error, which is then part of the output. `kubectl` takes the
 * arguments and the input of that program, if a real one is to run.
 */
export async function runShellLine(
  world,
  line,
  { env, isReport = false, kubectl = runKubectl.bind(null, world) } = {},
) {
  let output;
  for (const pipeline of line.split(' && ')) {
    output = '';
    for (const command of pipeline.split(' | ')) {
      const [program, ...args] = splitWords(command, env);
      if (program === 'echo') output = args.join(' ');
      else if (program === 'kubectl') await kubectl(args, output);
      else if (program === 'cqlsh') output = runCql(world.manager.connectCql(args[0]), output);
      else if (program === 'manager-controller') {
        const options = args[0] === 'restore' ? { terminal: true, input: 'y\n' } : {};
        const { code, stdout, stderr } = await runCommand(world, args, options);
        if (code !== 0 && !isReport) throw new Error(`${command} exited with ${code}: ${stdout}${stderr}`);
        output = isReport ? stdout + stderr : stdout;
      } else throw new Error(`unknown program in: ${command}`);
    }
  }
  return output;
}
