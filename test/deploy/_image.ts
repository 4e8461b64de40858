// Makes an OCI image from the Dockerfile without a container engine. The base image cannot be pulled, so this
// machine's Node and the libraries that it links stand in for it. There is no shell, /tmp or /etc/passwd.
import assert from 'node:assert/strict';
import { cp, mkdir, readFile, symlink } from 'node:fs/promises';
import { basename, dirname, join } from 'node:path';
import { runProgram } from '../../sandbox/tools/run.ts';
import { ROOT } from './_support.ts';

const readLines = async (file) =>
  (await readFile(join(ROOT, file), 'utf8')).replaceAll('\\\n', '').split('\n');

/** Returns the last build stage: the directory with its files, and its settings as flags of `umoci config`. */
async function interpretDockerfile(directory) {
  const ignored = await readLines('.dockerignore');
  const stages = new Map();
  let stage;
  for (const line of (await readLines('Dockerfile')).filter((line) => /^[^#]/.test(line))) {
    const [instruction, ...words] = line.split(/ +/);
    const text = words.join(' ');
    const set = (name, values) => stage.flags.push(...values.map((value) => `--config.${name}=${value}`));
    if (instruction === 'FROM') {
      stage = { root: join(directory, `stage-${stages.size}`), flags: [] };
      stages.set(words[2], stage);
    } else if (instruction === 'WORKDIR') {
      stage.cwd = join(stage.root, text);
      await mkdir(stage.cwd, { recursive: true });
      set('workingdir', words);
    } else if (instruction === 'COPY') {
      const from = words[0].startsWith('--from=') && stages.get(words.shift().slice('--from='.length));
      const target = words.pop();
      for (const source of words) {
        assert(from || ignored.includes(`!${source}`), `.dockerignore must let ${source} through`);
        const path = join(stage.cwd, target, target.endsWith('/') ? basename(source) : '');
        await cp(join(from ? from.root : ROOT, source), path, { recursive: true });
      }
    } else if (line.startsWith('RUN npm ci')) {
      await symlink(join(ROOT, 'node_modules'), join(stage.cwd, 'node_modules'));
    } else if (line.startsWith('RUN node ')) {
      await runProgram(process.execPath, words.slice(1), { cwd: stage.cwd });
    } else if (instruction === 'ENTRYPOINT' || instruction === 'CMD') {
      set(instruction.toLowerCase(), JSON.parse(text));
    } else if (instruction === 'ENV') {
      set(
        'env',
        text.match(/\w+=("[^"]*"|\S*)/g).map((pair) => pair.replaceAll('"', '')),
      );
    } else if (instruction === 'USER') {
      set('user', words);
    } else {
      assert(['ARG', 'EXPOSE', 'LABEL'].includes(instruction), `cannot follow the Dockerfile's "${line}"`);
    }
  }
  return stage;
}

/** Each file keeps its path, because some builds of Node look for their libraries relative to the program. */
async function addNode(root) {
  const libraries = (await runProgram('ldd', [process.execPath])).match(/\/\S+/g);
  for (const file of [process.execPath, ...libraries])
    await cp(file, join(root, file), { dereference: true });
}

/** Builds the image in `directory` and unpacks it as a runtime would. `config` is the image's configuration. */
export async function buildAndUnpackImage(umoci, directory) {
  const { root, flags } = await interpretDockerfile(directory);
  await addNode(root);
  const layout = join(directory, 'layout');
  const [image, bundle] = [`--image=${layout}:test`, join(directory, 'bundle')];
  await runProgram(umoci, ['init', `--layout=${layout}`]);
  await runProgram(umoci, ['new', image]);
  await runProgram(umoci, ['insert', '--rootless', image, root, '/']);
  await runProgram(umoci, ['config', image, `--config.env=PATH=${dirname(process.execPath)}`, ...flags]);
  await runProgram(umoci, ['unpack', '--rootless', image, bundle]);

  const readJson = async (...path) => JSON.parse(await readFile(join(layout, ...path), 'utf8'));
  const readBlob = ({ digest }) => readJson('blobs', ...digest.split(':'));
  const manifest = await readBlob((await readJson('index.json')).manifests[0]);
  return { rootfs: join(bundle, 'rootfs'), config: (await readBlob(manifest.config)).config };
}
