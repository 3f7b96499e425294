// Orders the nodes by the network's domains, as `allot top` does.

// Return each node with the domains that it is in, the widest first. Nodes in none come last.
export function byDomain(nodes, domains) {
  const unlisted = new Map(nodes.map((node) => [node.name, node]));
  const placed = [];
  let path = [];
  for (const domain of domains) {
    path = [...path.slice(0, domain.depth), domain];
    for (const name of domain.nodes) {
      if (unlisted.has(name)) placed.push({ node: unlisted.get(name), path });
      unlisted.delete(name);
    }
  }
  const nowhere = domains.length ? [{ level: "In no domain", name: "", depth: 0 }] : [];
  return [...placed, ...[...unlisted.values()].map((node) => ({ node, path: nowhere }))];
}

export const titleOf = ({ level, name }) => `${level} ${name}`.trim();
