max_retries: 3
default_routine: publish

routines:
  # These two need an AI CLI, which this project does without.
  develop:
    enabled: false
  rust-develop:
    enabled: false
  index:
    enabled: true
  pages:
    enabled: true
  publish:
    enabled: true
  render:
    enabled: true
