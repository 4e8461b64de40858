/** Flag types for Kubernetes and network values, times and snapshots. The generic types are in `flag.ts`. */
import { parseTimeInput, type TimeInput } from '../../api/time-input.ts';
import { parseLocation } from '../../api/values.ts';
import type { ListenAddress } from '../../server/http-server.ts';
import { splitAtCommas } from '../../tasktypes/property-rules.ts';
import { isDnsLabel, type Labels, matchesSelector, parseSelector } from '../../util/kube-syntax.ts';
import { fail, ok } from '../../util/result.ts';
import { createCommaListType, type FlagType } from '../flag.ts';

export const dnsLabelType: FlagType<string> = {
  name: 'name',
  parse: (text) =>
    isDnsLabel(text)
      ? ok(text)
      : fail('must be up to 63 lower-case letters, digits and "-", with no "-" at either end'),
};

export const serviceNameType: FlagType<{ readonly namespace: string | undefined; readonly name: string }> = {
  name: '[namespace/]name',
  parse(text) {
    const segments = text.split('/');
    const [name = '', namespace] = segments.toReversed();
    return segments.length <= 2 && segments.every(isDnsLabel)
      ? ok({ namespace, name })
      : fail('must name a Service, as name or namespace/name');
  },
};

export const addressType: FlagType<ListenAddress | 'off'> = {
  name: 'address',
  parse(text) {
    if (text === '0') return ok('off');
    const [, ipv6, host, port] = /^(?:\[([\w:.%]+)\]|([\w.-]*)):(\d{1,5})$/.exec(text) ?? [];
    return port && Number(port) <= 65535
      ? ok({ host: ipv6 ?? (host || undefined), port: Number(port) })
      : fail('must be host:port, :port, or 0 for no server');
  },
};

export const createUrlType = (...schemes: string[]): FlagType<string> => ({
  name: 'url',
  parse(text) {
    const prefixes = schemes.map((scheme) => `${scheme}://`);
    if (!prefixes.some((prefix) => text.toLowerCase().startsWith(prefix)) || !URL.canParse(text)) {
      return fail(`must be a URL that begins with ${prefixes.join(' or ')}`);
    }
    return /[?#\s]/.test(text) ? fail('must have no query, fragment or space') : ok(text);
  },
});

export const labelSelectorType: FlagType<(labels: Labels) => boolean> = {
  name: 'selector',
  parse(text) {
    const selector = parseSelector(text);
    return selector.ok
      ? ok((labels) => matchesSelector(selector.value, labels))
      : fail(`is not a label selector: ${selector.error}`);
  },
};

/** An absolute or relative time, which the command resolves to milliseconds since the epoch. */
export const timeType: FlagType<TimeInput> = { name: 'time', parse: parseTimeInput };

export const locationListType = createCommaListType<readonly string[]>('location', (items) => {
  if (items.length === 0) return fail('must name a bucket, such as s3:backups');
  return items.map(parseLocation).find((location) => !location.ok) ?? ok(items);
});

/** A comma inside braces, as in `app.{users,orders}`, does not split the glob. */
export const globListType = createCommaListType<readonly string[]>('glob', (items) =>
  items.length > 0
    ? ok(splitAtCommas(items.join(',')) ?? items)
    : fail('must name a keyspace or keyspace.table'),
);

export const clusterIdType: FlagType<string> = {
  name: 'id',
  parse: (text) =>
    /^(?!0{8}(-0{4}){3}-0{12})[\da-f]{8}(-[\da-f]{4}){3}-[\da-f]{12}$/i.test(text)
      ? ok(text.toLowerCase())
      : fail('must be a cluster ID, as "snapshots --all-sources" lists them'),
};

/** From each datacenter of a snapshot to one of the cluster. */
export const dcMappingType = createCommaListType<ReadonlyMap<string, string>>('source=target', (items) => {
  const pairs = items.map((item) => item.split('=').map((name) => name.trim()));
  if (pairs.length === 0 || pairs.some((pair) => pair.length !== 2 || pair.includes('')))
    return fail('must be pairs of datacenters, such as dc1=east,dc2=west');
  const mapping = new Map(pairs.map(([source = '', target = '']) => [source, target]));
  return mapping.size === pairs.length ? ok(mapping) : fail('names a source datacenter twice');
});
