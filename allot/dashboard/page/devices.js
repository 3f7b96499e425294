// The words for DRA devices.
export const modelOf = ({ model, driver }) => (driver && driver !== model ? `${model} (${driver})` : model);

export const poolCounts = (pools) =>
  pools
    .filter(({ devices }) => devices > 0)
    .map(({ driver, pool, devices, used_devices }) => `${driver}/${pool}: ${used_devices} of ${devices} devices in use.`);

export const poolProblems = (pools) =>
  pools
    .filter(({ problem }) => problem)
    .map(({ driver, pool, problem }) => `Pool ${driver}/${pool} cannot be used: ${problem}.`);
