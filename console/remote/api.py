"""The routes of the remote protocol. Each passes its message to `workers.remote`."""

from typing import TypeVar
from uuid import UUID

from drf_spectacular.utils import extend_schema
from rest_framework.decorators import action
from rest_framework.request import Request
from rest_framework.response import Response

from console.http.api.inputs import read_body
from console.http.api.throttling import UnacceptedTokenThrottle
from console.http.api.viewsets import ApiRouter, ApiViewSet
from counterfoil.protocol import messages as m
from counterfoil.protocol import runners as r
from workers.remote import calls, claims, jobs, publishing, readbacks, runners

M = TypeVar("M", bound=m.RequestMessage)


class _ProtocolViewSet(ApiViewSet):
    max_body_bytes = m.MAX_REQUEST_BYTES

    def _body(self, model: type[M]) -> M:
        ignorable = self.request.headers.get(m.IGNORABLE_HEADER, "").replace(",", " ").split()
        return read_body(self.request, model, frozenset(ignorable))


class RemoteViewSet(_ProtocolViewSet):
    @extend_schema("claim_remote_task", request=m.RemoteClaim, responses=m.Claimed)
    @action(["post"], detail=False)
    def claim(self, request: Request) -> Response:
        """Find or start a remote task, and take its lease if it is free"""
        return Response(claims.claim(self.actor, self._body(m.RemoteClaim)))

    @extend_schema("renew_lease", request=m.HolderRequest, responses=m.RemoteStatus)
    @action(["post"], detail=True, throttle_classes=[UnacceptedTokenThrottle])
    def heartbeat(self, request: Request, id: UUID) -> Response:
        """Renew the lease"""
        return Response(claims.heartbeat(self.actor, id, self._body(m.HolderRequest)))

    @extend_schema("release_lease", request=m.LeaseRelease, responses=m.RemoteStatus)
    @action(["post"], detail=True, throttle_classes=[UnacceptedTokenThrottle])
    def release(self, request: Request, id: UUID) -> Response:
        """Hand the task back unfinished"""
        return Response(claims.release(self.actor, id, self._body(m.LeaseRelease)))

    @extend_schema("record_call", request=m.RecordRequest, responses=m.InstructionReply)
    @action(["post"], detail=True)
    def record(self, request: Request, id: UUID) -> Response:
        """Ask about a step, a model call or an operation, or record how it ended"""
        return Response(calls.record(self.actor, id, self._body(m.RecordRequest)))

    @extend_schema("propose_intent", request=m.IntentProposal, responses=m.InstructionReply)
    @action(["post"], detail=True)
    def intent(self, request: Request, id: UUID) -> Response:
        """Ask whether a tool may run

        Until its outcome is reported, asking again yields the same attempt.
        """
        return Response(calls.propose_intent(self.actor, id, self._body(m.IntentProposal)))

    @extend_schema("record_outcome", request=m.AttemptOutcome, responses=m.InstructionReply)
    @action(["post"], detail=True, throttle_classes=[UnacceptedTokenThrottle])
    def outcome(self, request: Request, id: UUID) -> Response:
        """Say how an attempt ended

        It needs no lease. Repeat it until it is answered.
        """
        return Response(calls.record_outcome(self.actor, id, self._body(m.AttemptOutcome)))

    @extend_schema("wait_for_calls", request=m.WaitRequest, responses=m.InstructionReply)
    @action(["post"], detail=True)
    def wait(self, request: Request, id: UUID) -> Response:
        """Give up the lease, because nothing can go on without one of these calls"""
        return Response(calls.wait(self.actor, id, self._body(m.WaitRequest)))

    @extend_schema("abandon_call", request=m.AbandonRequest, responses=m.InstructionReply)
    @action(["post"], detail=True)
    def abandon(self, request: Request, id: UUID) -> Response:
        """Start nothing more for a call that the code no longer wants"""
        return Response(calls.abandon(self.actor, id, self._body(m.AbandonRequest)))

    @extend_schema("exchange_readback", request=m.ReadbackRequest, responses=m.InstructionReply)
    @action(["post"], detail=True)
    def readback(self, request: Request, id: UUID) -> Response:
        """Give a readback's answer, or ask for one that is due"""
        return Response(readbacks.exchange(self.actor, id, self._body(m.ReadbackRequest)))

    @extend_schema("undo_effect", request=m.UndoRequest, responses=m.InstructionReply)
    @action(["post"], detail=True)
    def undo(self, request: Request, id: UUID) -> Response:
        """Get the next effect to undo, in a task that is unwinding"""
        return Response(calls.undo(self.actor, id, self._body(m.UndoRequest)))

    @extend_schema("finish_task", request=m.FinishRequest, responses=m.RemoteStatus)
    @action(["post"], detail=True)
    def finish(self, request: Request, id: UUID) -> Response:
        """Complete the task with a result, or fail it with an error"""
        return Response(calls.finish(self.actor, id, self._body(m.FinishRequest)))

    @extend_schema("continue_task", request=r.ContinueRequest, responses=r.Taken)
    @action(["post"], detail=True, url_path="continue")
    def save_state(self, request: Request, id: UUID) -> Response:
        """Save the state of a runner's task, and get its next continuation"""
        return Response(jobs.save_state(self.actor, id, self._body(r.ContinueRequest)))

    @extend_schema("block_task", request=r.BlockRequest, responses=m.RemoteStatus)
    @action(["post"], detail=True)
    def block(self, request: Request, id: UUID) -> Response:
        """Block a runner's task, because its code cannot use a recorded result"""
        return Response(jobs.block(self.actor, id, self._body(r.BlockRequest)))


class RunnerViewSet(_ProtocolViewSet):
    @extend_schema("join_as_runner", request=r.RunnerRequest, responses=r.RunnerSettings)
    @action(["post"], detail=False)
    def join(self, request: Request) -> Response:
        """Get the settings that a runner needs"""
        return Response(runners.join(self.actor, self._body(r.RunnerRequest)))

    @extend_schema("publish_definitions", request=r.RunnerPublication, responses=r.Acknowledged)
    @action(["post"], detail=False)
    def publish(self, request: Request) -> Response:
        """Publish a runner's agents and tools"""
        return Response(publishing.publish(self.actor, self._body(r.RunnerPublication)))

    @extend_schema("renew_runner_leases", request=r.RunnerBeat, responses=r.Acknowledged)
    @action(["post"], detail=False, throttle_classes=[UnacceptedTokenThrottle])
    def beat(self, request: Request) -> Response:
        """Renew a runner's leases, and say that it is alive"""
        return Response(runners.beat(self.actor, self._body(r.RunnerBeat)))

    @extend_schema("poll_for_work", request=r.RunnerPoll, responses=r.RunnerOrders)
    @action(["post"], detail=False, throttle_classes=[UnacceptedTokenThrottle])
    def poll(self, request: Request) -> Response:
        """Ask whether there is work, and which running tasks were killed"""
        return Response(runners.poll(self.actor, self._body(r.RunnerPoll)))

    @extend_schema("take_job", request=r.TakeRequest, responses=r.Taken)
    @action(["post"], detail=False)
    def take(self, request: Request) -> Response:
        """Take a task that is ready, or a readback that is due"""
        return Response(jobs.take(self.actor, self._body(r.TakeRequest)))

    @extend_schema("record_lost_child", request=r.RunnerLoss, responses=r.Acknowledged)
    @action(["post"], detail=False, throttle_classes=[UnacceptedTokenThrottle])
    def lost(self, request: Request) -> Response:
        """Say that a runner's child has died"""
        return Response(runners.record_loss(self.actor, self._body(r.RunnerLoss)))

    @extend_schema("leave_as_runner", request=r.RunnerRequest, responses=r.Acknowledged)
    @action(["post"], detail=False)
    def leave(self, request: Request) -> Response:
        """Say that a runner has stopped"""
        return Response(runners.leave(self.actor, self._body(r.RunnerRequest)))


router = ApiRouter()
router.register("remote", RemoteViewSet)
router.register("remote/runner", RunnerViewSet)
