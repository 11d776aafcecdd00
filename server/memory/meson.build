memory_sources = files(
  'budget.c',
  'plan.c',
  'quota.c',
)
