import { type Document, isAlias, isMap, isNode, isScalar, isSeq } from 'yaml';
import { fail, ok, type Result } from '../../util/result.ts';
import { MIB, readTextFile } from '../../util/text-file.ts';
import { formatDidYouMean, getErrorMessage } from '../../util/text.ts';
import { parseYaml } from '../../util/yaml.ts';
import { type Flag, type Flags, maskUrl } from '../flag.ts';
import { indexSettingNames, type SettingEntry, type SettingsLayer } from './layers.ts';

/** A config file sets at most about 100 flags. */
const MAX_CONFIG_BYTES = MIB;

/** Returns a scalar's source text, so that the shard `010` does not become 10. Null becomes the empty string. */
function getScalarText(node: unknown): string | undefined {
  if (node === null) return '';
  if (!isScalar(node)) return undefined;
  return node.value === null ? '' : (node.source ?? '').trim();
}

function parseRawValues(value: unknown, flag: Flag, document: Document): Result<string[]> {
  const node = isAlias(value) ? value.resolve(document) : value;
  let texts = [getScalarText(node)];
  if (flag.type.merge && isSeq(node)) texts = node.items.map(getScalarText);
  if (flag.type.merge && isMap(node)) {
    texts = node.items.map((pair) => `${getScalarText(pair.key)}=${getScalarText(pair.value) ?? ''}`);
  }
  if (node === undefined || (isSeq(node) && node.items.some(isAlias))) {
    return fail('put a value that begins with * in quotes');
  }
  // YAML parses the selector `!legacy` as a tag on an empty value, which would match everything.
  if (isNode(node) && node.tag?.startsWith('!')) return fail('put a value that begins with ! in quotes');
  return texts.every((text) => text !== undefined)
    ? ok(texts.filter(Boolean))
    : fail(`must be a single value (${flag.type.name}), not a list or a map`);
}

/** Reads a YAML or JSON map from flag names to values. An empty value counts as unset. */
export async function readConfigFile(
  path: string,
  flags: Flags,
): Promise<{ layer: SettingsLayer; problems: string[] }> {
  const layer = new Map<string, SettingEntry>();
  let content: string;
  try {
    content = await readTextFile(path, MAX_CONFIG_BYTES);
  } catch (error) {
    return { layer, problems: [`cannot read the config file ${maskUrl(path)}: ${getErrorMessage(error)}`] };
  }

  const { documents, getLineAt, syntaxError } = parseYaml(content, { uniqueKeys: false });
  const formatLocation = (offset: number): string => `${path}:${getLineAt(offset)}`;
  if (syntaxError)
    return {
      layer,
      problems: [`${path}:${syntaxError.line}: not valid YAML or JSON: ${syntaxError.advice}`],
    };

  const acceptedNames = indexSettingNames(flags);
  acceptedNames.delete('config');
  const problems: string[] = [];
  for (const document of documents) {
    const { contents } = document;
    if (!contents || getScalarText(contents) === '') continue;
    if (!isMap(contents)) {
      problems.push(
        `${formatLocation(contents.range[0])}: must be a map from flag names to values, such as "qps: 50"`,
      );
      continue;
    }
    for (const { key, value } of contents.items) {
      const keyText = getScalarText(key) ?? '';
      const acceptedName = acceptedNames.get(keyText);
      const location = formatLocation(key.range[0]);
      if (!acceptedName) {
        problems.push(
          `${location}: unknown key "${maskUrl(keyText)}"${formatDidYouMean(keyText, [...acceptedNames.keys()])}`,
        );
        continue;
      }
      const source = `${location}: ${keyText}`;
      const texts = parseRawValues(value, acceptedName.flag, document);
      const existingEntry = layer.get(acceptedName.name);
      if (!texts.ok) problems.push(`${source}: ${texts.error}`);
      else if (existingEntry) problems.push(`${source}: already set by ${existingEntry.source}`);
      else if (texts.value.length > 0) {
        layer.set(acceptedName.name, { source, texts: texts.value, negated: acceptedName.negated });
      }
    }
  }
  return { layer, problems };
}
