"""nginx, as a proxy before the ingress and as a destination that costs next to nothing."""

import shutil

from tests.harness import free_port, is_listening, wait_for

CONFIG = """
daemon off; master_process off; pid nginx.pid;
events {{ worker_connections 4096; }}
http {{
    access_log off;
    client_body_buffer_size 64k;
    client_body_temp_path tmp; proxy_temp_path tmp; fastcgi_temp_path tmp;
    uwsgi_temp_path tmp; scgi_temp_path tmp;
    upstream ingress {{ server 127.0.0.1:{ingress}; keepalive 64; }}
    server {{
        listen 127.0.0.1:{port};
        location /sink {{ return 204; }}
        location /hooks/ {{
            proxy_pass http://ingress;
            proxy_http_version 1.1;
            proxy_set_header Connection "";
        }}
    }}
}}
"""


def start_nginx(project):
    """Returns its port."""
    port, path = free_port(), project.directory / "nginx.conf"
    path.write_text(CONFIG.format(port=port, ingress=project.port))
    program = shutil.which("nginx") or "/usr/sbin/nginx"
    project.start("-p", project.directory, "-c", path, "-e", "stderr", program=program)
    wait_for(lambda: is_listening(port), 10)
    return port


def destination_table(project):
    url = f"http://127.0.0.1:{start_nginx(project)}/sink"
    events = '{ github = ["*"] }'
    return f'[destinations.sink]\nurl = "{url}"\nsecret_env = "SECRET"\nevents = {events}\n'
