import kafkajs, { type Assigner, type Cluster, type GroupMember, type GroupMemberAssignment } from 'kafkajs';

const { MemberAssignment, MemberMetadata } = kafkajs.AssignerProtocol;
/** That of kafkajs's own, so that members of an earlier release can be in the group too. */
const NAME = 'RoundRobinAssigner';
const VERSION = 0;

interface Subscriber {
  memberId: string;
  topic: string | undefined;
  /** As the member sees it. One of an earlier release does not say. */
  partitionCount: number;
}

function subscriberOf({ memberId, memberMetadata }: GroupMember): Subscriber {
  const { topics = [], userData } = MemberMetadata.decode(memberMetadata) ?? {};
  return { memberId, topic: topics[0], partitionCount: Number(userData?.toString()) || 0 };
}

/**
 * Shares each topic's partitions among the members that read that topic. kafkajs's own shares the leader's topic among
 * all, so other topics go unread. A member tells how many partitions its topic has, since the leader may not ask.
 */
export function assignerFor(cluster: Cluster, ownTopic: string): Assigner {
  const ownCount = (): number => cluster.findTopicPartitionMetadata(ownTopic).length;
  const shareOf = ({ memberId, topic = '' }: Subscriber, all: Subscriber[]): GroupMemberAssignment => {
    const readers = all.filter((other) => other.topic === topic);
    const count = topic === ownTopic ? ownCount() : Math.max(0, ...readers.map((it) => it.partitionCount));
    const place = readers.findIndex((other) => other.memberId === memberId);
    const partitions = [...Array(count).keys()].filter((partition) => partition % readers.length === place);
    const assignment = partitions.length > 0 ? { [topic]: partitions } : {};
    return {
      memberId,
      memberAssignment: MemberAssignment.encode({ version: VERSION, assignment, userData: Buffer.alloc(0) }),
    };
  };
  return {
    name: NAME,
    version: VERSION,
    protocol: ({ topics }) => ({
      name: NAME,
      metadata: MemberMetadata.encode({ version: VERSION, topics, userData: Buffer.from(String(ownCount())) }),
    }),
    async assign({ members }) {
      const all = members.map(subscriberOf).sort((a, b) => (a.memberId < b.memberId ? -1 : 1));
      return all.map((member) => shareOf(member, all));
    },
  };
}
