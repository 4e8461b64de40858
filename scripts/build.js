// Bundles the command into dist/, which then needs nothing from node_modules. Splitting keeps what is imported
// lazily (the Kubernetes client, each subcommand) out of the commands that do not use it.
import { readdir, readFile, rm, writeFile } from 'node:fs/promises';
import { isBuiltin } from 'node:module';
import { join, sep } from 'node:path';
import { build } from 'esbuild';

process.chdir(join(import.meta.dirname, '..'));

/** The bundle redistributes its dependencies, so their licences go with it. */
async function collectLicences(inputs) {
  const packages = new Set(inputs.flatMap((path) => PACKAGE_DIRECTORY.exec(path)?.[0] ?? []));
  const sections = [...packages].sort().map(async (directory) => {
    const { name, version, license } = JSON.parse(await readFile(join(directory, 'package.json'), 'utf8'));
    const file = (await readdir(directory)).find((entry) => /^licen[cs]e/i.test(entry));
    return `${name} ${version} (${license})\n\n${file ? await readFile(join(directory, file), 'utf8') : ''}`;
  });
  return (await Promise.all(sections)).join(`\n${'-'.repeat(80)}\n`);
}

/**
 * Imports that are replaced with an empty module, by the package that contains the import. They implement features
 * that the program never uses, and loading them costs about 20 MiB of memory and 150 ms at every start.
 */
const STUBBED_IMPORTS = {
  // Only `KubeConfig` is used: src/clientset sends the requests and renews OIDC tokens.
  '@kubernetes/client-node': ['hpagent', 'openid-client', 'socks', 'socks-proxy-agent', 'undici'],
  '@prometheus-io/client': [
    './lib/cluster',
    './lib/defaultMetrics',
    './lib/pushgateway',
    './lib/summary',
    './lib/worker',
  ],
  // The program has its own adapter. form-data contains a table of every MIME type.
  axios: ['./fetch.js', './http.js', 'form-data'],
};

/** Matches the directory of the innermost package in a path, and captures the package's name. */
const PACKAGE_DIRECTORY = /^.*node_modules\/((?:@[^/]+\/)?[^/]+)/;
const getPackageName = (path) => PACKAGE_DIRECTORY.exec(path.replaceAll(sep, '/'))?.[1];

/** Fails the build if an entry of `STUBBED_IMPORTS` matches no import, as when a library changes its dependencies. */
const stubImports = {
  name: 'stub-imports',
  setup(builder) {
    const unmatchedEntries = new Set(
      Object.entries(STUBBED_IMPORTS).flatMap(([name, paths]) => paths.map((path) => `${name}: ${path}`)),
    );
    const filter = new RegExp(`^(${Object.values(STUBBED_IMPORTS).flat().join('|')})$`);
    builder.onResolve({ filter }, ({ path, importer }) => {
      const packageName = getPackageName(importer);
      if (!STUBBED_IMPORTS[packageName]?.includes(path)) return undefined;
      unmatchedEntries.delete(`${packageName}: ${path}`);
      return { path, namespace: 'stub' };
    });
    builder.onLoad({ filter: /./, namespace: 'stub' }, () => ({ contents: 'module.exports = {};' }));
    builder.onEnd(() => ({
      errors: [...unmatchedEntries].map((entry) => ({
        text: `STUBBED_IMPORTS entry "${entry}" matches no import; update it in scripts/build.js`,
      })),
    }));
  },
};

/** client-node does not declare `sideEffects: false`, so all of its generated API client would be bundled. */
const treeShakeClientNode = {
  name: 'tree-shake-client-node',
  setup(builder) {
    builder.onResolve({ filter: /^\..*\.js$/ }, ({ path, importer, resolveDir }) =>
      getPackageName(importer) === '@kubernetes/client-node'
        ? { path: join(resolveDir, path), sideEffects: false }
        : undefined,
    );
  },
};

/**
 * Importing one of Node's modules reads every export, and so loads the parts that Node would load only on first use,
 * such as the WebSocket client behind `node:http`. Requiring it does not. esbuild then copies a module's own exports
 * for each file that imports it, so a module that is a plain object is handed over as a prototype, and not copied.
 */
const requireBuiltins = {
  name: 'require-builtins',
  setup(builder) {
    builder.onResolve({ filter: /^[\w:/]+$/ }, ({ path, kind }) =>
      kind === 'import-statement' && isBuiltin(path) ? { path, namespace: 'builtin' } : undefined,
    );
    builder.onLoad({ filter: /./, namespace: 'builtin' }, ({ path }) => ({
      contents: `const all = require('${path}');
        module.exports = Object.getPrototypeOf(all) === Object.prototype ? Object.create(all) : all;`,
    }));
  },
};

const outdir = process.argv[2] ?? 'dist';
await rm(outdir, { recursive: true, force: true });
const { metafile } = await build({
  entryPoints: ['src/cmd/main.ts'],
  outdir,
  bundle: true,
  splitting: true,
  format: 'esm',
  platform: 'node',
  target: 'node26',
  // V8 keeps the source in memory. Names stay, for stack traces.
  minifyWhitespace: true,
  minifySyntax: true,
  legalComments: 'none',
  metafile: true,
  plugins: [stubImports, treeShakeClientNode, requireBuiltins],
  // The CommonJS dependencies call require() for Node's own modules.
  banner: {
    js: "import{createRequire as __require_from}from'node:module';const require=__require_from(import.meta.url);",
  },
});
await writeFile(join(outdir, 'package.json'), '{ "type": "module" }\n');
const bundled = Object.values(metafile.outputs).flatMap(({ inputs }) => Object.keys(inputs));
await writeFile(join(outdir, 'THIRD-PARTY-LICENSES.txt'), await collectLicences(bundled));
