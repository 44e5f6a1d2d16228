import type { Tool } from 'ai';

/** A copy of the tool with these members. It keeps the tool's prototype, getters and hidden members. */
export function withMembers(tool: Tool, members: object): Tool {
  const descriptors = { ...Object.getOwnPropertyDescriptors(tool), ...Object.getOwnPropertyDescriptors(members) };
  return Object.create(Object.getPrototypeOf(tool), descriptors as PropertyDescriptorMap);
}
