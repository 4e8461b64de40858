// npm runs this after `npm ci`, before `npm pack`, and in its temporary clone when it installs from a git URL.
//
// To prepare that clone, npm runs a second `npm install` in it. Under `npm install --global git+URL` the second one
// inherits --global, so it installs no build tools, and it creates a symlink to the clone at the package's install
// path. The package would then be unpacked through the symlink, and deleted with the clone. This script fixes both
// problems.
//
// Before this script runs, the second install has already deleted whatever the first was unpacking at that path. That
// is why package.json lists the bundled libraries as devDependencies, and must have no `dependencies`.
import { execFileSync } from 'node:child_process';
import { existsSync, lstatSync, mkdirSync, realpathSync, unlinkSync } from 'node:fs';
import { join } from 'node:path';

const root = realpathSync(join(import.meta.dirname, '..'));
const { env } = process;
const runNode = (...args) => execFileSync(process.execPath, args, { cwd: root, stdio: 'inherit' });

function replaceLinkToClone() {
  const directory = process.platform === 'win32' ? 'node_modules' : 'lib/node_modules';
  const target = join(env.npm_config_global_prefix, directory, env.npm_package_name);
  if (!lstatSync(target, { throwIfNoEntry: false })?.isSymbolicLink() || realpathSync(target) !== root)
    return;
  unlinkSync(target);
  mkdirSync(target);
}

const isGlobal = env.npm_config_global === 'true' || env.npm_config_location === 'global';
// npm sets this variable only for the second install. Without it, a link is one that the user asked for.
const isSecondInstall = Boolean(env._PACOTE_NO_PREPARE_);

if (isGlobal && isSecondInstall) replaceLinkToClone();
if (isGlobal && !existsSync(join(root, 'node_modules/esbuild'))) {
  const here = ['--global=false', '--location=project', `--prefix=${root}`];
  runNode(env.npm_execpath, 'ci', ...here, '--include=dev', '--ignore-scripts', '--no-audit', '--no-fund');
}
runNode('scripts/build.js');
