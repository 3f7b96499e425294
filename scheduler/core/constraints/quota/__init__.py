"""ResourceQuotas of device memory and cores."""
