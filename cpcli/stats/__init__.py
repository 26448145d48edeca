"""The rank rule, exact laws, gates and seeded draws."""
