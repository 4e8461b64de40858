// Each way to install the command ends with it syncing a cluster.
import { existsSync } from 'node:fs';
import { copyFile, mkdir, readdir, readFile, symlink, writeFile } from 'node:fs/promises';
import { delimiter, dirname, join } from 'node:path';
import { pathToFileURL } from 'node:url';
import { parseManifests } from '../../sandbox/kube/server.ts';
import { renderChart } from '../../sandbox/tools/helm.ts';
import { runProgram } from '../../sandbox/tools/run.ts';
import { HELM } from '../../sandbox/tools/toolsets.ts';
import { VERSION } from '../../src/util/version.ts';
import { ROOT } from '../deploy/_support.ts';
import { createKubeSuite } from '../helpers/kube.ts';
import { CHART_ACCOUNT, readChartRbac } from '../helpers/rbac.ts';
import { createTempDirectory } from '../helpers/temp-directory.ts';
import { requireTools } from '../helpers/tools.ts';
import { E2eHarness } from './harness.ts';

const { programs, suite } = await requireTools(HELM);
const { test, kube } = createKubeSuite();
const helmTest = programs ? test : suite();
const PACKAGE = `manager-controller-${VERSION}.tgz`;

/** Under `npm test`, npm's own variables describe this checkout, and a user's shell would not have them. */
const env = Object.fromEntries(
  Object.entries(process.env).filter(([name]) => !/^npm_(package|lifecycle|config_local_prefix)/.test(name)),
);
const runNpm = (cwd, ...args) =>
  runProgram('npm', [...args, '--prefer-offline', '--no-audit', '--no-fund'], { cwd, env });
const readPackageJson = async (directory) =>
  JSON.parse(await readFile(join(directory, 'package.json'), 'utf8'));

/** The tracked files as they are now, so that nothing that npm does can touch this checkout. */
async function copyProject(t) {
  const directory = createTempDirectory(t);
  const listed = await runProgram('git', ['ls-files', '-z'], { cwd: ROOT });
  for (const file of listed.split('\0').filter((file) => file && existsSync(join(ROOT, file)))) {
    await mkdir(dirname(join(directory, file)), { recursive: true });
    await copyFile(join(ROOT, file), join(directory, file));
  }
  return directory;
}

/** For scripts that only read node_modules. Never run an install in it. */
async function copyProjectWithTools(t) {
  const directory = await copyProject(t);
  await symlink(join(ROOT, 'node_modules'), join(directory, 'node_modules'));
  return directory;
}

async function createGitRepository(t) {
  const cwd = await copyProject(t);
  const settings = ['user.name=test', 'user.email=test@example.invalid', 'commit.gpgsign=false'];
  for (const args of [['init'], ['add', '.'], ['commit', '--no-verify', '--message=Copy']])
    await runProgram('git', [...settings.flatMap((setting) => ['-c', setting]), ...args], { cwd });
  return `git+${pathToFileURL(cwd)}`;
}

async function assertInstallationWorks(t, directory) {
  const kubeconfig = await kube().createKubeconfig(CHART_ACCOUNT.namespace, CHART_ACCOUNT.name);
  await kube().apply(readChartRbac());
  const harness = await E2eHarness.open(t, kube(), kubeconfig);
  await harness.putScyllaCluster('prod');
  const daemon = harness.start([], { bin: join(directory, 'manager-controller'), cwd: directory });
  t.is(
    (await harness.waitForSync('prod')).status.backups[0].id,
    harness.sctool.getTask('db/prod', 'daily').id,
  );
  t.deepEqual(await daemon.stop(), { code: 0, signal: null });

  const shell = {
    PATH: [directory, process.env.PATH].join(delimiter),
    KUBECONFIG: kubeconfig,
    HOME: directory,
  };
  const asPlugin = await runProgram(kube().kubectlPath, ['manager-controller', '--version'], { env: shell });
  t.true(asPlugin.includes(VERSION));
}

test('the package has no dependencies, which a global install from git would half unpack', async (t) => {
  t.deepEqual(
    (await readPackageJson(ROOT)).dependencies ?? {},
    {},
    'add libraries with `npm install --save-dev`',
  );
});

helmTest(
  'a release holds a package that stands alone, the chart, the manifests and their checksums',
  async (t) => {
    const [project, prefix] = [await copyProjectWithTools(t), createTempDirectory(t)];
    const release = join(project, 'release');
    await runNpm(project, 'run', 'release');

    const chart = `manager-controller-chart-${VERSION}.tgz`;
    const files = [
      'kustomization.yaml',
      PACKAGE,
      chart,
      'manifests/crds.yaml',
      'manifests/manager-controller.yaml',
    ];
    const checked = await runProgram('sha256sum', ['--check', 'SHA256SUMS'], {
      cwd: release,
      env: { ...env, LC_ALL: 'C' },
    });
    t.is(checked, files.map((file) => `${file}: OK\n`).join(''));
    t.deepEqual(
      await renderChart(programs.helm, { chart: join(release, chart) }),
      await renderChart(programs.helm),
    );
    const runKustomize = async (directory) => parseManifests(await kube().kubectl(['kustomize', directory]));
    t.deepEqual(await runKustomize(release), await runKustomize(join(ROOT, 'deploy')));

    await runNpm(prefix, 'install', '--global', `--prefix=${prefix}`, '--offline', join(release, PACKAGE));
    const installed = join(prefix, 'lib/node_modules/manager-controller');
    t.deepEqual((await readdir(installed)).sort(), ['LICENSE', 'README.md', 'dist', 'package.json']);
    t.deepEqual(
      Object.keys(await readPackageJson(installed)).filter((key) => /scripts|dependencies/i.test(key)),
      [],
    );
    await assertInstallationWorks(t, join(prefix, 'bin'));
  },
);

test('a global install from a git URL replaces one from `npm pack`', async (t) => {
  const [project, prefix] = [await copyProjectWithTools(t), createTempDirectory(t)];
  const install = (spec) => runNpm(prefix, 'install', '--global', `--prefix=${prefix}`, spec);
  await runNpm(project, 'pack');
  await install(join(project, PACKAGE));
  const staleFile = join(prefix, 'lib/node_modules/manager-controller/dist/earlier.js');
  await writeFile(staleFile, '');

  await install(await createGitRepository(t));
  t.false(existsSync(staleFile));
  t.deepEqual(await readdir(join(prefix, 'lib/node_modules')), ['manager-controller']);
  await assertInstallationWorks(t, join(prefix, 'bin'));
});

test('a project can depend on a git URL', async (t) => {
  const cwd = createTempDirectory(t);
  await writeFile(join(cwd, 'package.json'), '{}');
  await runNpm(cwd, 'install', await createGitRepository(t));
  await assertInstallationWorks(t, join(cwd, 'node_modules/.bin'));
});
