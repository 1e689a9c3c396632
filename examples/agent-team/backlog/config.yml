project_name: "Words"
default_status: "To Do"
statuses: ["To Do", "In Progress", "Done"]
labels: []
date_format: yyyy-mm-dd
auto_open_browser: false
default_port: 6420
remote_operations: false
auto_commit: false
check_active_branches: false
task_prefix: "task"
