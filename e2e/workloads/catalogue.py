"""A Django site that prints its port on loopback, and serves as many requests as its argument says."""

import sys
from wsgiref.simple_server import make_server

from django.conf import settings
from django.core.wsgi import get_wsgi_application
from django.http import HttpRequest, HttpResponse
from django.template import engines
from django.urls import path

PAGE = """<table>{% for item in items %}
<tr><td>{{ forloop.counter }}<td>{{ item.name|title }}<td>{{ item.price|floatformat:2 }}
{% if item.price > 50 %}<td>{{ item.name|slugify }}{% endif %}{% endfor %}</table>"""


def catalogue(_request: HttpRequest) -> HttpResponse:
    items = [{"name": f"spare part <{number}>", "price": number * 1.37} for number in range(80)]
    return HttpResponse(engines["django"].from_string(PAGE).render({"items": items}))


urlpatterns = [path("", catalogue)]
settings.configure(
    ALLOWED_HOSTS=["127.0.0.1"],
    MIDDLEWARE=["django.middleware.common.CommonMiddleware"],
    ROOT_URLCONF=__name__,
    TEMPLATES=[{"BACKEND": "django.template.backends.django.DjangoTemplates"}],
)
with make_server("127.0.0.1", 0, get_wsgi_application()) as server:
    print("port", server.server_port, flush=True)
    for _ in range(int(sys.argv[1])):
        server.handle_request()
