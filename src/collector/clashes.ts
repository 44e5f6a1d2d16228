/** Finds components of a config that are each right alone, and cannot run together. Each check throws `ConfigError`. */
import { ConfigError } from '../support/config.js';
import { clash } from '../support/listen.js';
import type { Declared } from './declare.js';

interface Wiring {
  name: string;
  receivers: Declared<unknown>[];
  exporters: Declared<unknown>[];
}

/** Pipelines that write what they read, alone or in a ring, would grow without end. */
export function checkNoLoop(pipelines: Wiring[]): void {
  const follow = (start: Wiring, from: Wiring, passed: Set<Wiring>): void => {
    for (const exporter of from.exporters) {
      for (const next of pipelines) {
        const receiver = next.receivers.find(({ reads }) => exporter.places.some(reads));
        if (receiver && next === start)
          throw new ConfigError(
            `service.pipelines.${start.name}: the exporter "${exporter.id}" writes what the receiver "${receiver.id}" reads`,
          );
        if (receiver && !passed.has(next)) follow(start, next, passed.add(next));
      }
    }
  };
  for (const start of pipelines) follow(start, start, new Set());
}

/** A receiver that no pipeline names is never started, so it clashes with nothing. */
export function checkPorts(pipelines: Wiring[], statusEndpoint: string | undefined): void {
  const taken = statusEndpoint === undefined ? [] : [{ owner: 'service.telemetry', endpoint: statusEndpoint }];
  for (const { id, listensOn } of new Set(pipelines.flatMap(({ receivers }) => receivers))) {
    for (const endpoint of listensOn) {
      const earlier = taken.find((other) => clash(other.endpoint, endpoint));
      if (earlier)
        throw new ConfigError(
          `receivers.${id}: it cannot listen on ${endpoint}, since ${earlier.owner} listens on ${earlier.endpoint}. Give each a port of its own`,
        );
      taken.push({ owner: `receivers.${id}`, endpoint });
    }
  }
}

/** Each pipeline makes its own instance of an exporter, so one exporter in two pipelines is two writers. */
export function checkOneWriter(pipelines: Wiring[]): void {
  const writers = new Map<string, string>();
  for (const { name, exporters } of pipelines) {
    for (const { id, writesAlone } of exporters) {
      for (const place of writesAlone) {
        const earlier = writers.get(place);
        if (earlier)
          throw new ConfigError(
            `service.pipelines.${name}: the exporter "${id}" writes ${place}, as ${earlier} does. It can have one writer: give one pipeline all the receivers`,
          );
        writers.set(place, `"${id}" in the pipeline "${name}"`);
      }
    }
  }
}
